# Sourced by scripts one folder below the root: puts .venv on the PATH, and installs convgen there.
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"
# Without bytecode, each of the tests' many processes would compile all that it imports.
unset PYTHONDONTWRITEBYTECODE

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
    installed=".venv/installed-${1:-convgen}.toml"
    if ! cmp -s pyproject.toml "$installed"; then
        echo "Installing convgen into .venv" >&2
        # Little of the extras is ever imported, so their bytecode is left until it is.
        pip install --quiet --disable-pip-version-check ${1:+--no-compile} --editable ".${1:+[$1]}"
        cp pyproject.toml "$installed"
    fi
}
