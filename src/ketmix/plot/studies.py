"""Plots of average-fidelity studies."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ketmix.core import checks
from ketmix.core.results import Question
from ketmix.planning import limits
from ketmix.planning.study import Study
from ketmix.plot.canvas import SMALLEST, Axes, Plot, canvas, literal
from ketmix.plot.registry import plots

AGAINST_COPIES = "Average fidelity against copies, with two standard errors"
INFIDELITY_AGAINST_COPIES = AGAINST_COPIES.replace("fidelity", "infidelity")
LEMMA_1 = "lower bound (estimation\npaper, Lemma 1)"
LEMMA_2 = "one copy (estimation\npaper, Lemma 2)"
MARKERS = "os^Dv<>"
RESOLVED = 1e-6
"""Where a state is singled out, a lower infidelity may be single precision's rounding, 1e-7."""
ARROW = 0.6
"""The length of the arrow under an upper limit, as a share of that limit."""


def draw_studies(panel: Axes, studies: Sequence[Study], infidelity: bool = False) -> None:
    from matplotlib.ticker import LogFormatter

    series = defaultdict(list)
    for study in sorted(studies, key=lambda study: study.shots):
        series[study.measurement, study.estimator, study.prior].append(study)
    varying = [i for i, values in enumerate(zip(*series, strict=True)) if len(set(values)) > 1] or [
        0
    ]
    for index, (key, members) in enumerate(series.items()):
        shots, means, errors = np.transpose([(s.shots, s.mean, s.stderr) for s in members])
        errors, unresolved = 2 * np.nan_to_num(errors, posinf=0), np.zeros(len(members), bool)
        if infidelity:
            floors = np.array([RESOLVED if s.identified else SMALLEST for s in members])
            means, unresolved = np.maximum(1 - means, floors), 1 - means < floors
            errors = np.where(unresolved, ARROW * floors, errors)
        panel.errorbar(
            shots,
            means,
            errors,
            uplims=unresolved,
            marker=MARKERS[index % len(MARKERS)],
            fillstyle="none",
            capsize=2,
            label=literal(", ".join(key[i] for i in varying)),
        )
    panel.set_xscale("log" if min(study.shots for study in studies) else "symlog")
    panel.xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    panel.set_yscale("log" if infidelity else "linear")
    panel.set(
        xlabel="copies N", ylabel="average infidelity, 1 - F" if infidelity else "average fidelity"
    )


def _draw_haar_limits(panel: Axes, d: int, copies: list[int], infidelity: bool) -> None:
    """Over the range of `copies`. Lemma 1 is left out: it falls as d^-N, far below any study."""

    def heights(fidelities: list[float]) -> np.ndarray:
        return 1 - np.array(fidelities) if infidelity else np.array(fidelities)

    least, most = max(min(copies), 1), max(*copies, 1)
    shots = np.unique(np.geomspace(least, most, 60).round().astype(int)).tolist()
    best = heights([limits.collective_limit(d, n) for n in shots])
    panel.plot(shots, best, "k--" if least < most else "k_", label="collective limit")
    if least == 1:
        panel.plot([1], heights([limits.lemma_2(d)]), "k+", markersize=12, label=LEMMA_2)


def fidelity_against_copies(
    studies: Sequence[Study], haar_limits: bool = False, *, infidelity: bool = False
) -> Plot:
    """Studies with two standard errors. `haar_limits` adds the Haar prior's closed forms.

    `infidelity` draws 1 - F on logarithmic axes, where a power of N is a straight line. A point
    with an arrow is an upper limit: its infidelity is too small to tell from rounding.

    >>> studies = [km.average_fidelity("haar", "mub", n, 16, dim=2, rng=0) for n in (1, 4)]
    >>> plot = km.plot.fidelity_against_copies(studies, haar_limits=True, infidelity=True)
    """
    checks.instance("studies", studies, Sequence, "a list of studies")
    for study in studies:
        checks.instance("each of studies", study, Study, "a Study")
    if not (dims := sorted({study.dim for study in studies})):
        raise ValueError("studies is empty; there is nothing to plot")
    if haar_limits and len(dims) > 1:
        raise ValueError(f"haar_limits needs studies of one dimension, and these have {dims}")
    plot, (panel,) = canvas(width=7.6, height=4.2)
    draw_studies(panel, studies, infidelity)
    if haar_limits:
        _draw_haar_limits(panel, dims[0], [study.shots for study in studies], infidelity)
    plot.legend(loc="outside right center")
    return plot


@plots.register
def _(studies: Study | list | tuple, question: Question) -> dict[str, Plot]:
    several = [studies] if isinstance(studies, Study) else studies
    return {AGAINST_COPIES: fidelity_against_copies(several)}
