# Sourced by the scripts beside it: makes .venv, installs convgen there and puts it on the PATH.
cd "$(dirname "$0")/.."

# install_convgen [EXTRAS]; does nothing if that has been done since pyproject.toml changed.
install_convgen() {
    if [ ! -x .venv/bin/pip ]; then
        python=${PYTHON:-python3}
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "convgen needs Python 3.11 or later; set PYTHON to one." >&2
            exit 2
        fi
        "$python" -m venv .venv
    fi
    PATH="$PWD/.venv/bin:$PATH"
    installed=".venv/installed-${1:-convgen}.toml"
    if ! cmp -s pyproject.toml "$installed"; then
        echo "Installing convgen into .venv" >&2
        pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
        cp pyproject.toml "$installed"
    fi
}
