"""Plots of estimates."""

from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.results import LEVEL, Question
from ketmix.measurements.ports import level_names, setting_names
from ketmix.plot.canvas import Axes, Plot, canvas, literal
from ketmix.plot.registry import plots
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.processes.result import Process

MOST_BARS, MOST_POINTS, MOST_NAMES = 32, 5000, 81
"""Past these, a picture can no longer be read."""


def heat_map(
    panel: Axes,
    values: np.ndarray,
    rows: list[str],
    columns: list[str],
    colours: str,
    low: float,
    high: float,
    digits: int,
) -> Any:
    """With up to 16 names on each side, and the numbers if they fit. Returns the image."""
    for place, names, turn in (panel.set_yticks, rows, 0), (panel.set_xticks, columns, 90):
        step = -(-len(names) // 16)
        place(
            range(0, len(names), step), names[::step], rotation=turn * (len(names) > 4), fontsize=8
        )
    panel.spines[:].set_visible(True)
    for (row, column), value in np.ndenumerate(values) if max(values.shape) <= 8 else []:
        if np.isnan(value):
            continue
        ink, size = "white" if abs(value) > 0.6 * high else "black", 9 if values.size <= 16 else 6
        text = f"{value:z.{digits}f}"
        panel.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
    return panel.imshow(values, colours, vmin=low, vmax=high)


def density_matrix(posterior: Posterior) -> Plot:
    """The real and imaginary parts of the mean state, above their errors.

    >>> counts = km.Counts.from_pauli({"X": [9, 11], "Y": [10, 10], "Z": [18, 2]})
    >>> plot = km.plot.density_matrix(km.estimate(counts, rng=0))
    """
    mean, std, dims = posterior.mean, posterior.std, posterior.dims
    names = level_names(posterior.counts.apparatus, dims)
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
            image = heat_map(panel, part, names, names, colours, low, high, digits)
            panel.set_title(rf"{prefix}{name} $\rho$")
        plot.colorbar(image, ax=pair, shrink=0.8)
    if not posterior.converged:
        plot.suptitle("NOT CONVERGED", color="red")
    return plot


def bars(posterior: Posterior) -> Plot:
    """The mean state's real and imaginary parts as bars in three dimensions, with one error each.

    >>> counts = km.Counts.from_pauli({"X": [9, 11], "Y": [10, 10], "Z": [18, 2]})
    >>> plot = km.plot.bars(km.estimate(counts, rng=0))
    """
    from matplotlib import colormaps

    mean, std, d = posterior.mean, posterior.std, posterior.dim
    if d > MOST_BARS:
        raise checks.TooLargeError(f"bars go up to dimension {MOST_BARS}; use density_matrix")
    ticks = np.arange(0, d, -(-d // 8))
    names = level_names(posterior.counts.apparatus, posterior.dims)[:: -(-d // 8)]
    reach = abs(mean.view(float)).max()
    low, high = (mean - std).view(float).min(), (mean + std).view(float).max()
    plot, panels = canvas(1, 2, 5.2, 4.6, solid=True)
    rows, columns = np.indices((d, d)).reshape(2, -1)
    for panel, part, name in zip(panels, (np.real, np.imag), ("Re", "Im"), strict=True):
        heights, errors = part(mean).ravel(), part(std).ravel()
        colours = colormaps["coolwarm"](0.5 + heights / reach / 2)
        edges = {"edgecolor": "0.3", "linewidth": 0.3}
        # Diagonal by diagonal from the back, so that a bar hides the error bars behind it.
        for depth in range(1 - d, d):
            at, layer = rows - columns == depth, 2 * (d + depth)
            x, y, z = rows[at], columns[at], heights[at]
            panel.bar3d(x - 0.35, y - 0.35, 0, 0.7, 0.7, z, colours[at], zorder=layer, **edges)
            stems = np.stack(
                [x, y, z - errors[at], x, y, z + errors[at], *np.full((3, len(x)), np.nan)]
            )
            panel.plot(*stems.T.reshape(-1, 3).T, "k", linewidth=1, zorder=layer + 1)
        panel.set_xticks(ticks, names, fontsize=8)
        panel.set_yticks(ticks, names, fontsize=8)
        panel.set(title=rf"{name} $\rho$", zlim=(min(low, 0), high), xlabel="row", ylabel="column")
        panel.view_init(28, -32)
        panel.set_box_aspect((4, 4, 3), zoom=0.88)
    if not posterior.converged:
        plot.suptitle("NOT CONVERGED", color="red")
    return plot


def residuals(posterior: Posterior | Process) -> Plot:
    """By how many errors each count misses the best fit, setting by setting.

    >>> counts = km.Counts.from_pauli({"X": [9, 11], "Y": [10, 10], "Z": [18, 2]})
    >>> plot = km.plot.residuals(km.estimate(counts, rng=0))
    """
    counts, table = posterior.counts, posterior.residuals()
    count, outcomes = table.shape
    plot, (panel,) = canvas(width=float(np.clip(count / 6, 6, 14)), height=3.4)
    if table.size <= MOST_POINTS:
        panel.axhspan(-2, 2, color="0.92", label="two errors")
        panel.plot(np.arange(count).repeat(outcomes), table.ravel(), "o", markersize=3)
        panel.set_ylabel("(count - fit) / error")
    else:
        panel.plot(np.sqrt((table**2).mean(axis=1)), ".", markersize=3)
        panel.set_ylabel("rms of (count - fit) / error")
    step = -(-count // MOST_NAMES)
    names = setting_names(counts.apparatus, counts.tally.settings)[::step]
    panel.set_xticks(range(0, count, step), names, rotation=90, fontsize=7)
    panel.set_xlabel("setting")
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
    solid = {"The mean density matrix": bars(posterior)} if posterior.dim <= 8 else {}
    return solid | {
        "The mean density matrix and its uncertainty": density_matrix(posterior),
        f"The distribution of the {name}": distribution(found, name, question.level),
        "The residuals of each setting": residuals(posterior),
    }
