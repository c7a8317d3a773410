"""What every command prints and writes."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import typer

from ketmix import plot
from ketmix.core.printing import Printable
from ketmix.core.version import __version__
from ketmix.io.storage import save
from ketmix.io.summaries import Summary, quotable
from ketmix.plot.canvas import Figure, image_format
from ketmix.plot.report import write_page

INCOMPLETE = 3
"""The exit status when there is output, but some of it failed or must not be quoted."""
QUIET_SECONDS = 5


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


def show(result: Printable, figures: dict[str, Any], as_json: bool) -> None:
    text = json.dumps(figures | {"version": __version__}, indent=2) if as_json else repr(result)
    print(
        text.encode(sys.stdout.encoding or "utf-8", "backslashreplace").decode(
            sys.stdout.encoding or "utf-8"
        ),
        flush=True,
    )


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Any]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace an input."""
    taken = [Path(name) for name in inputs if name is not None]
    for path in filter(None, outputs):
        folder = path.resolve().parent
        if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(
                f"{path} cannot be written; it must name a file in a folder that exists "
                "and is writable"
            )
        if any(
            path.resolve() == other.resolve()
            or (path.exists() and other.exists() and path.samefile(other))
            for other in taken
        ):
            raise ValueError(
                f"{path} is an input, or another output, of this command; choose a different name"
            )
        taken.append(path)


@dataclass(frozen=True)
class Outputs:
    """Where a command's result goes. `files` are the options that may name an input file."""

    as_json: bool
    out: Path | None
    plot: Path | None
    report: Path | None
    files: Sequence[Any]

    def __post_init__(self) -> None:
        check_outputs([self.out, self.plot, self.report], self.files)
        if self.plot:
            image_format(self.plot)

    def deliver(
        self,
        result: Any,
        summary: Summary,
        options: dict[str, Any],
        pictures: Callable[[], dict[str, Figure]] = dict,
    ) -> None:
        """Save and print, even if the other fails, and then draw. The first is the --plot."""
        seed = {"seed": options["seed"]} if "seed" in options else {}
        table = summary.table + [(name, str(value)) for name, value in seed.items()]
        try:
            if self.out:
                save(result, self.out)
        finally:
            show(replace(summary, table=table), summary.figures | seed, self.as_json)
        figures = pictures() if self.plot or self.report else {}
        if self.plot:
            if not figures:
                raise ValueError("this kind of result has no plot")
            plot.save(next(iter(figures.values())), self.plot)
        if self.report:
            inputs = {
                name.replace("_", " "): value
                for name, value in options.items()
                if value is not None
            }
            for path in (Path(name) for name in self.files if name is not None):
                if path.is_file():
                    with path.open("rb") as file:
                        inputs[f"SHA-256 of {path.name}"] = hashlib.file_digest(
                            file, "sha256"
                        ).hexdigest()
            write_page(self.report, summary, figures, inputs)
        if not quotable(summary.figures):
            raise typer.Exit(INCOMPLETE)
