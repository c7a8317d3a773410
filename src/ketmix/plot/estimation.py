"""Plots of estimates and of average-fidelity studies."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ketmix.core.results import LEVEL, Question
from ketmix.planning import limits
from ketmix.planning.study import Study
from ketmix.plot.canvas import Axes, Plot, canvas, literal
from ketmix.plot.registry import plots
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.posterior import Posterior

AGAINST_COPIES = "Average fidelity against copies, with two standard errors"
LEMMA_1 = "lower bound (estimation\npaper, Lemma 1)"
LEMMA_2 = "one copy (estimation\npaper, Lemma 2)"
MARKERS = "os^Dv<>"


def density_matrix(posterior: Posterior) -> Plot:
    """The real and imaginary parts of the mean state, above their posterior standard deviations.

    >>> counts = km.Counts.from_pauli({"X": [9, 11], "Y": [10, 10], "Z": [18, 2]})
    >>> plot = km.plot.density_matrix(km.estimate(counts, rng=0))
    """
    mean, std, dims = posterior.mean, posterior.std, posterior.counts.dims
    d = len(mean)
    ticks = range(0, d, -(-d // 16))
    names = ["".join(map(str, np.unravel_index(index, dims))) for index in ticks]
    plot, panels = canvas(2, 2, 4.4, 4.3)
    reach = abs(mean).max()
    rows = [
        (panels[:2], mean, "", "RdBu_r", -reach, reach, 3),
        (
            panels[2:],
            std,
            "standard deviation of ",
            "Purples",
            0,
            max(std.real.max(), std.imag.max(), 1e-12),
            4,
        ),
    ]
    for pair, matrix, prefix, colours, low, high, digits in rows:
        for panel, part, name in zip(pair, (matrix.real, matrix.imag), ("Re", "Im"), strict=True):
            image = panel.imshow(part, colours, vmin=low, vmax=high)
            panel.set_title(rf"{prefix}{name} $\rho$")
            panel.set_xticks(ticks, names, rotation=90 * (d > 4), fontsize=8)
            panel.set_yticks(ticks, names, fontsize=8)
            panel.spines[:].set_visible(True)
            for (row, column), value in np.ndenumerate(part) if d <= 8 else []:
                ink = "white" if abs(value) > 0.6 * high else "black"
                panel.text(
                    column,
                    row,
                    f"{value:z.{digits}f}",
                    ha="center",
                    va="center",
                    color=ink,
                    fontsize=9 if d <= 4 else 6,
                )
        plot.colorbar(image, ax=pair, shrink=0.8)
    if not posterior.converged:
        plot.suptitle("NOT CONVERGED", color="red")
    return plot


def distribution(estimate: Estimate, label: str = "", level: float = LEVEL) -> Plot:
    """One figure's distribution, such as `posterior.fidelity(target)`, with its interval.

    >>> counts = km.Counts.from_pauli({"X": [9, 11], "Y": [10, 10], "Z": [18, 2]})
    >>> plot = km.plot.distribution(km.estimate(counts, rng=0).purity(), "purity")
    """
    plot, (panel,) = canvas(width=6, height=3)
    low, high = estimate.interval(0.999)
    margin = 0.1 * (high - low) + 1e-6
    panel.hist(
        estimate.allowed_samples, 40, range=(low - margin, high + margin), weights=estimate.weights
    )
    panel.axvspan(
        *estimate.interval(level), color="C1", alpha=0.2, label=f"{100 * level:g}% interval"
    )
    panel.axvline(estimate.mean, color="C1", label="mean")
    panel.ticklabel_format(axis="x", useOffset=False)
    panel.locator_params("x", nbins=6)
    panel.set(xlabel=literal(label), ylabel="probability", yticks=[])
    panel.legend()
    return plot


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
def _(posterior: Posterior, question: Question) -> dict[str, Plot]:
    name = "purity" if question.target is None else "fidelity"
    found = posterior.purity() if question.target is None else posterior.fidelity(question.target)
    return {
        "The mean density matrix and its uncertainty": density_matrix(posterior),
        f"The distribution of the {name}": distribution(found, name, question.level),
    }


@plots.register
def _(studies: Study | list | tuple, question: Question) -> dict[str, Plot]:
    several = [studies] if isinstance(studies, Study) else studies
    return {AGAINST_COPIES: fidelity_against_copies(several)}
