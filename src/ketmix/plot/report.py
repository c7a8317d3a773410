"""One self-contained HTML page about a result."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ketmix.certificates.narrowest import Narrowest
from ketmix.compression.result import Compression
from ketmix.core.ensemble import Ensemble
from ketmix.core.version import __version__
from ketmix.estimation.posterior import Posterior
from ketmix.estimation.study import Study
from ketmix.io.files import PathLike
from ketmix.io.suffixes import check_suffix
from ketmix.io.summaries import Summary, summarize
from ketmix.io.targets import Product, starts_with
from ketmix.io.writing import write_text
from ketmix.plot import compression, estimation
from ketmix.plot.canvas import DPI, Figure

AGAINST_K = "Fidelity against the number of latent qubits"
AGAINST_COPIES = "Average fidelity against copies, with two standard errors"
MATRIX = "The mean density matrix and its uncertainty"
_HEAD = (
    rb'<!doctype html>\s<html lang="en">\s<head>\s'
    rb"(<meta [^>]*>\s)*<meta http-equiv[^>]*>\s<title>ketmix: "
)
PAGE = Product(
    "a report that ketmix wrote", (".html", ".htm"), lambda path: starts_with(path, _HEAD)
)


def report(
    result: Any,
    path: PathLike,
    *,
    target: Any = None,
    test: Any = None,
    level: float = 0.9,
    inputs: Mapping[str, Any] | None = None,
) -> None:
    """Write a page with the answer, its plots and diagnostics, and the `inputs` that you list.

    `result`, `target`, `test` and `level` are as for `summarize`.
    """
    check_suffix(path, PAGE.suffixes)
    summary = summarize(result, target=target, test=test, level=level)
    write_page(path, summary, pictures(result, target, test, level), inputs or {})


def pictures(
    result: Any, target: Any = None, test: Any = None, level: float = 0.9
) -> dict[str, Figure]:
    """The figures that a result gives with no more solving, by caption."""
    found = {}
    if isinstance(result, Narrowest):
        found["The best fidelity for each number of ancillas"] = compression.ancilla_grid(result)
    if isinstance(result, Compression):
        found[AGAINST_K] = compression.fidelity_against_k([result], test)
        if isinstance(result.source, Ensemble):
            found["The fidelities of the states"] = compression.state_fidelities(result)
        if result.curves is not None:
            found["Training"] = compression.learning_curves({str(result.architecture): result})
    elif isinstance(result, Posterior):
        found[MATRIX] = estimation.density_matrix(result)
        name, figure = (
            ("purity", result.purity()) if target is None else ("fidelity", result.fidelity(target))
        )
        found[f"The distribution of the {name}"] = estimation.distribution(figure, name, level)
    elif isinstance(result, Study | list | tuple):
        found[AGAINST_COPIES] = estimation.fidelity_against_copies(
            [result] if isinstance(result, Study) else result
        )
    return found


def write_page(
    path: PathLike, summary: Summary, figures: Mapping[str, Figure], inputs: Mapping[str, Any]
) -> None:
    import jinja2

    images = [
        (
            caption,
            base64.b64encode(figure._repr_png_(DPI)).decode(),
            round(96 * figure.get_figwidth()),
        )
        for caption, figure in figures.items()
    ]
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True
    )
    write_text(
        path, template.render(summary=summary, images=images, inputs=inputs, version=__version__)
    )
