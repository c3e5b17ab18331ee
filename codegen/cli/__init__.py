"""The command line. Exit status: 0 fine, 1 a check failed, 2 bad input or set-up.

Commands import what only they need when they run, so that each starts quickly.
"""

import sys
import warnings
from typing import Annotated

import typer

from ..errors import Error
from ..runtime.weights import WeightError
from ..version import VERSION
from . import bench, build, cache, explain, import_model, run, schema, verify
from .console import BAD_INPUT, complain, note

app = typer.Typer(
    help="Compiles convolutions, pixel shuffles and fixed-point filters from YAML to fast C.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(build.build)
app.command()(build.generate)
app.command()(verify.verify)
app.command()(explain.explain)
app.command()(run.run)
app.command()(bench.bench)
app.command("import", cls=import_model.ListingCommand)(import_model.import_model)
app.command()(schema.schema)
app.add_typer(cache.app, name="cache")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"convgen {VERSION}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    """That a library will change is nothing that a user can act on."""
    if not issubclass(category, (DeprecationWarning, PendingDeprecationWarning, FutureWarning)):
        note(str(message))


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="convgen")
    except (Error, WeightError) as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        complain(f"out of memory; try a smaller size. {error}".strip())
    sys.exit(BAD_INPUT)
