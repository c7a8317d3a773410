"""Make and save plots. Matplotlib is imported only when one is drawn."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ketmix.core import checks
from ketmix.core.version import __version__
from ketmix.io.files import PathLike
from ketmix.io.targets import Product, starts_with
from ketmix.io.writing import is_stream, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot
else:
    Plot = Any
type Axes = Any
SUFFIXES = (".png", ".svg", ".pdf", ".eps", ".jpg")
DPI = 150
"""Sharp on a screen. For print, SVG, PDF and EPS have no pixels."""
SMALLEST = 1e-16
"""Where a logarithmic axis puts an infidelity of zero: the rounding of a double near one."""
MAKER = f"ketmix {__version__}"
# Matplotlib's own headers count too, since a paper or a drawing may embed a plot with its metadata.
_SIGNED = (
    rb"\x89PNG.*?tEXtSoftware\0ketmix \d",
    rb"<\?xml[^>]*>\s*<!DOCTYPE svg[^>]*>\s*<svg[^>]*>\s*<metadata>.*?<dc:title>ketmix \d",
    rb"%!PS-Adobe-3.0 EPSF-3.0\s(%%[^\n]*\n)*%%Creator: ketmix \d",
    rb"\xff\xd8.*?\xff\xfe..ketmix \d",
)
_MATPLOTLIB_PDF = rb"%PDF-1.4\n%\xac\xdc \xab\xba\n"


def canvas(
    rows: int = 1, columns: int = 1, width: float = 4.6, height: float = 3.5, solid: bool = False
) -> tuple[Plot, list[Axes]]:
    """A plot and its panels, each of this size in inches. `solid` ones have three axes."""
    from ketmix.plot.notebook import NotebookFigure

    plot = NotebookFigure((width * columns, height * rows), layout="constrained")
    kind = {"projection": "3d", "computed_zorder": False} if solid else {}
    panels = list(plot.subplots(rows, columns, squeeze=False, subplot_kw=kind).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return plot, panels


def literal(text: str) -> str:
    """Users' text, which Matplotlib must neither read as mathematics nor leave out of a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def image_format(path: PathLike) -> str:
    if not Path(path).suffix and is_stream(path):
        return "png"
    return checks.choice(f"the ending of {path}", Path(path).suffix.lower(), SUFFIXES)[1:]


def save(figure: Plot, path: PathLike) -> None:
    """Write a plot as PNG, SVG, PDF, EPS or JPEG, whole or not at all.

    >>> result = km.compress(km.sources.haar(2), 1, rng=0)
    >>> km.plot.save(km.plot.fidelity_against_k([result]), "fidelity.svg")
    """
    kind = image_format(path)
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=DPI, **_signature(kind))


def _signature(kind: str) -> dict[str, Any]:
    if kind == "jpg":
        return {"pil_kwargs": {"comment": MAKER}}
    return {"metadata": {"Software" if kind == "png" else "Creator": MAKER}}


def _signed(path: Path) -> bool:
    if starts_with(path, _MATPLOTLIB_PDF):
        return b"/Creator (ketmix " in path.read_bytes()
    return starts_with(path, b"|".join(_SIGNED))


PLOT = Product("a plot that ketmix signed", SUFFIXES, _signed)
