"""Plots of average-fidelity studies."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ketmix.core.results import Question
from ketmix.planning import limits
from ketmix.planning.study import Study
from ketmix.plot.canvas import Axes, Plot, canvas, literal
from ketmix.plot.registry import plots

AGAINST_COPIES = "Average fidelity against copies, with two standard errors"
LEMMA_1 = "lower bound (estimation\npaper, Lemma 1)"
LEMMA_2 = "one copy (estimation\npaper, Lemma 2)"
MARKERS = "os^Dv<>"


def draw_studies(panel: Axes, studies: Sequence[Study]) -> None:
    series = defaultdict(list)
    for study in sorted(studies, key=lambda study: study.shots):
        series[study.measurement, study.estimator, study.prior].append(study)
    varying = [i for i, values in enumerate(zip(*series, strict=True)) if len(set(values)) > 1] or [
        0
    ]
    for index, (key, members) in enumerate(series.items()):
        shots, means, errors = np.transpose([(s.shots, s.mean, s.stderr) for s in members])
        label = literal(", ".join(key[i] for i in varying))
        marker = MARKERS[index % len(MARKERS)]
        panel.errorbar(
            shots,
            means,
            2 * np.nan_to_num(errors, posinf=0),
            marker=marker,
            fillstyle="none",
            capsize=2,
            label=label,
        )
    panel.set_xscale("log" if min(study.shots for study in studies) else "symlog")
    panel.set(xlabel="copies N", ylabel="average fidelity")


def fidelity_against_copies(studies: Sequence[Study], haar_limits: bool = False) -> Plot:
    """Studies with two standard errors. `haar_limits` adds the Haar prior's closed forms.

    >>> studies = [km.average_fidelity("haar", "mub", n, 16, dim=2, rng=0) for n in (1, 4)]
    >>> plot = km.plot.fidelity_against_copies(studies, haar_limits=True)
    """
    plot, (panel,) = canvas(width=6.4, height=4.2)
    draw_studies(panel, studies)
    if haar_limits:
        d, most = studies[0].dim, max(1, *(study.shots for study in studies))
        shots = np.unique(np.geomspace(1, most, 60).round().astype(int)).tolist()
        panel.plot(
            shots, [limits.collective_limit(d, n) for n in shots], "k--", label="collective limit"
        )
        panel.plot(shots, [limits.lemma_1(d, n) for n in shots], "k:", label=LEMMA_1)
        panel.plot([1], [limits.lemma_2(d)], "k+", markersize=12, label=LEMMA_2)
    panel.legend()
    return plot


@plots.register
def _(studies: Study | list | tuple, question: Question) -> dict[str, Plot]:
    several = [studies] if isinstance(studies, Study) else studies
    return {AGAINST_COPIES: fidelity_against_copies(several)}
