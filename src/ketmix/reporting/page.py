"""One self-contained HTML page about a result."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from ketmix.core.ensemble import SourceLike
from ketmix.core.results import LEVEL, Question, Result, Summary
from ketmix.core.version import __version__
from ketmix.io.files import PathLike
from ketmix.io.suffixes import check_suffix
from ketmix.io.targets import Product, starts_with
from ketmix.io.writing import write_text
from ketmix.measurements.named import TargetLike
from ketmix.plot import plots
from ketmix.plot.canvas import DPI, Plot
from ketmix.reporting.summaries import summarize

CSS_PIXELS_PER_INCH = 96
_HEAD = (
    rb'<!doctype html>\s<html lang="en">\s<head>\s'
    rb"(<meta [^>]*>\s)*<meta http-equiv[^>]*>\s<title>ketmix: "
)
PAGE = Product(
    "a report that ketmix wrote", (".html", ".htm"), lambda path: starts_with(path, _HEAD)
)


def report(
    result: Result | Sequence[Result],
    path: PathLike,
    *,
    target: TargetLike | None = None,
    test: SourceLike | None = None,
    level: float = LEVEL,
    inputs: Mapping[str, object] | None = None,
) -> None:
    """Write a page with the answer, its plots and diagnostics, and the `inputs` that you list.

    `result`, `target`, `test` and `level` are as for `summarize`.

    >>> result = km.compress(km.sources.haar(2), 1, rng=0)
    >>> km.report(result, "haar.html", inputs={"seed": 0})
    """
    check_suffix(path, PAGE.suffixes)
    summary = summarize(result, target=target, test=test, level=level)
    write_page(path, summary, plots(result, Question(target, test, level)), inputs or {})


def write_page(
    path: PathLike, summary: Summary, drawn: Mapping[str, Plot], inputs: Mapping[str, object]
) -> None:
    import jinja2

    images = [
        (
            caption,
            base64.b64encode(plot._repr_png_(DPI)).decode(),
            round(CSS_PIXELS_PER_INCH * plot.get_figwidth()),
        )
        for caption, plot in drawn.items()
    ]
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True
    )
    write_text(
        path, template.render(summary=summary, images=images, inputs=inputs, version=__version__)
    )
