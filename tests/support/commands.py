"""Runs convgen's command line, and Python in a new process."""

import io
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from convgen.cli import main


@dataclass(frozen=True)
class Finished:
    out: str
    err: str


def cli(*arguments, status=0):
    """In this process. Asserts the exit status."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert (stop.value.code or 0) == status, out.getvalue() + err.getvalue()
    return Finished(out.getvalue(), err.getvalue())


def execute(*command, cwd=None, **environment):
    """Asserts success, and returns what was printed."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def python(code, *flags, **options):
    return execute(sys.executable, *flags, "-c", textwrap.dedent(code), **options)


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")
