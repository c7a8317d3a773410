"""What every command prints and writes."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import typer

from ketmix.core.printing import Printable
from ketmix.core.results import Summary
from ketmix.core.version import __version__
from ketmix.io.ledger import file_hash
from ketmix.io.storage import save
from ketmix.io.targets import RESULT, Product, Target, check_targets
from ketmix.io.writing import STANDARD_OUTPUT, redirection, write_text
from ketmix.jobs.points import describe
from ketmix.plot.canvas import PLOT, Plot, image_format
from ketmix.plot.canvas import save as save_image
from ketmix.reporting.page import PAGE, write_page

FAILED = 1
"""The exit status when an output could not be written."""
INCOMPLETE = 3
"""The exit status when there is output, but some of it failed or must not be quoted."""
QUIET_SECONDS = 5
"""The least time between lines of progress in a log, so that a short run writes none."""


@contextmanager
def progress() -> Iterator[Callable[..., None]]:
    """Shows progress on standard error: live in a terminal, and otherwise a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as status:
            yield lambda line, place="": status.update(Text(place + line))
        return
    last = time.monotonic()

    def log(line: str, place: str = "") -> None:
        nonlocal last
        if time.monotonic() > last + QUIET_SECONDS:
            print(place + line, file=sys.stderr, flush=True)
            last = time.monotonic()

    yield log


def show(
    result: Printable, figures: dict[str, Any], as_json: bool, stream: TextIO | None = None
) -> None:
    text = json.dumps(figures | {"version": __version__}, indent=2) if as_json else repr(result)
    print(text, file=stream, flush=True)


class Outputs:
    """Where a command's result goes, checked before the work starts.

    `files` are the options that may name an input file, and `further` any other outputs.
    """

    def __init__(
        self,
        as_json: bool,
        out: Path | None,
        plot: Path | None,
        report: Path | None,
        files: Sequence[Any],
        force: bool,
        further: Sequence[tuple[Path | None, Product]] = (),
    ) -> None:
        self.as_json, self.out, self.plot, self.report = as_json, out, plot, report
        # Unlike pathlib's, this test takes text that is too long to be a file's name.
        self.files = [Path(name) for name in files if name and os.path.exists(name)]  # noqa: PTH110
        self.failed = False
        if plot:
            image_format(plot)
        wanted = [(out, RESULT), (plot, PLOT), (report, PAGE), *further]
        targets = [Target(path, product, force) for path, product in wanted if path]
        check_targets(targets, self.files)
        self.targets = {target.path: target for target in targets}

    @contextmanager
    def _going_on(self, failure: str) -> Iterator[None]:
        """Report any error, and let the other outputs be written."""
        try:
            yield
        except Exception as error:
            self.failed = True
            print(f"Error: {failure}: {describe(error)}", file=sys.stderr)

    def write(self, path: Path | None, writer: Callable[[Path], None]) -> bool:
        """Write one of the outputs, if it was asked for, and say whether that worked."""
        if path:
            with self._going_on(f"{path} was not written"):
                self.targets[path].check()  # A file may have appeared during the work.
                writer(path)
                return True
        return False

    def write_matrix(self, path: Path | None, result: Any) -> None:
        text = "latex" if path and path.suffix.lower() == ".tex" else "csv"
        self.write(path, lambda path: write_text(path, getattr(result, text)()))

    def deliver(
        self,
        result: Any,
        summary: Summary,
        options: dict[str, Any],
        draw: Callable[[], dict[str, Plot]] = dict,
    ) -> None:
        """Save, print and draw, each even if another fails. The first plot is the --plot."""
        if self.out or self.report:
            summary = replace(summary, inputs=self._inputs(options))
        self.write(self.out, lambda path: save(result, path, summary))
        with self._going_on("the result was not printed"):
            self._print(summary, {"seed": options["seed"]} if "seed" in options else {})
        plots: dict[str, Plot] = {}
        if self.plot or self.report:
            with self._going_on("the plots were not drawn"):
                plots = draw()
                self.write(self.plot, lambda path: save_image(_first(plots), path))
        self.write(self.report, lambda path: write_page(path, summary, plots, summary.inputs))
        if self.failed:
            raise typer.Exit(FAILED)
        if not summary.quotable:
            raise typer.Exit(INCOMPLETE)

    def _print(self, summary: Summary, seed: dict[str, int]) -> None:
        table = summary.table + [(name, str(value)) for name, value in seed.items()]
        taken = any(redirection(path) == STANDARD_OUTPUT for path in self.targets)
        stream = sys.stderr if taken else sys.stdout
        show(replace(summary, table=table), summary.figures | seed, self.as_json, stream)

    def _inputs(self, options: dict[str, Any]) -> dict[str, str]:
        inputs = {
            name.replace("_", " "): str(value)
            for name, value in options.items()
            if value is not None
        }
        for path in self.files:
            with suppress(OSError):  # It may have been moved during the work.
                if path.is_file():
                    inputs[f"SHA-256 of {path.name}"] = file_hash(path)
        return inputs


def _first(plots: dict[str, Plot]) -> Plot:
    if not plots:
        raise ValueError("this kind of result has no plot")
    return next(iter(plots.values()))
