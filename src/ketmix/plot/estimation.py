"""Plots of estimates."""

import numpy as np

from ketmix.core.results import LEVEL, Question
from ketmix.plot.canvas import Plot, canvas, literal
from ketmix.plot.registry import plots
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.posterior import Posterior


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


@plots.register
def _(posterior: Posterior, question: Question) -> dict[str, Plot]:
    name = "purity" if question.target is None else "fidelity"
    found = posterior.purity() if question.target is None else posterior.fidelity(question.target)
    return {
        "The mean density matrix and its uncertainty": density_matrix(posterior),
        f"The distribution of the {name}": distribution(found, name, question.level),
    }
