"""The command line: one file for each command, and no numerics."""

import io
import sys
import warnings
from typing import Annotated

import typer

from ketmix.cli import (
    certify,
    compress,
    estimate,
    export,
    narrowest,
    plan,
    process,
    reproduce,
    shadow,
    show,
    simulate,
    sweep,
)
from ketmix.core.checks import MissingExtraError
from ketmix.core.version import __version__
from ketmix.tomography.api import ConvergenceWarning

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    compress.compress,
    narrowest.narrowest,
    certify.certify,
    export.export,
    plan.plan,
    estimate.estimate,
    process.process,
    shadow.shadow,
    simulate.simulate,
    show.show,
    sweep.sweep,
    reproduce.reproduce,
):
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"ketmix {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Optimal compression and Bayesian estimation of quantum states."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal lacks must not cost the user the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # The printed result says so itself, and the exit status too.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            app(arguments, prog_name="ketmix")
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(1)
