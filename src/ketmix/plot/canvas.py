"""Make and save figures. Matplotlib is imported only when one is drawn."""

from pathlib import Path
from typing import Any, TypeAlias

from ketmix.core import checks
from ketmix.io.files import PathLike
from ketmix.io.writing import replacing

Figure: TypeAlias = Any
Axes: TypeAlias = Any
SUFFIXES = (".png", ".svg", ".pdf", ".eps", ".jpg")
DPI = 150
SMALLEST = 1e-16
"""Where a logarithmic axis puts an infidelity of zero."""


def canvas(
    rows: int = 1, columns: int = 1, width: float = 4.6, height: float = 3.5
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, each of this size in inches."""
    from ketmix.plot.figure import NotebookFigure

    figure = NotebookFigure((width * columns, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def literal(text: str) -> str:
    """Users' text, which Matplotlib must neither read as mathematics nor leave out of a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def image_format(path: PathLike) -> str:
    return checks.choice(f"the ending of {path}", Path(path).suffix.lower(), SUFFIXES)[1:]


def save(figure: Figure, path: PathLike) -> None:
    """Write a figure as PNG, SVG, PDF, EPS or JPEG, whole or not at all."""
    kind = image_format(path)
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=DPI)
