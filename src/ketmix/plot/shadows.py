"""Plots of many qubits."""

import numpy as np

from ketmix.core.results import LEVEL, Question
from ketmix.plot.canvas import Plot, canvas
from ketmix.plot.estimation import heat_map
from ketmix.plot.registry import plots
from ketmix.shadows.result import Shadow

MOST_SITES = 200
"""A report's map of correlations has the first sites, up to this many."""


def correlations(shadow: Shadow) -> Plot:
    """<XX>, <YY> and <ZZ> for every pair of sites. A pair that no setting measured is grey.

    >>> plot = km.plot.correlations(km.shadow(km.Counts.from_pauli({"ZZ": [45, 5, 5, 45]})))
    """
    plot, panels = canvas(1, 3, 4.2, 4)
    names = list(map(str, range(len(shadow.dims))))
    for panel, letter in zip(panels, "XYZ", strict=True):
        image = heat_map(
            panel, shadow.correlations(letter, letter)[0], names, names, "RdBu_r", -1, 1, 2
        )
        title = rf"$\langle {letter}_i {letter}_j \rangle$"
        panel.set(title=title, xlabel="site j", ylabel="site i", facecolor="0.7")
    plot.colorbar(image, ax=panels, shrink=0.8)
    return plot


def entropy_against_size(shadow: Shadow, level: float = LEVEL) -> Plot:
    """The second Renyi entropy of the first 1, 2, ... sites, with intervals.

    >>> counts = km.Counts.from_pauli({"X": [50, 50], "Y": [50, 50], "Z": [80, 20]})
    >>> plot = km.plot.entropy_against_size(km.shadow(counts))
    """
    if not (found := shadow.entropies()):
        raise ValueError("no entropy is measured: the settings are neither random nor complete")
    sizes, means = np.arange(1, len(found) + 1), [entropy.mean for entropy in found]
    low, high = np.transpose([entropy.interval(level) for entropy in found])
    plot, (panel,) = canvas(width=6, height=4)
    panel.vlines(sizes, low, high, label=f"{100 * level:g}% interval")
    panel.plot(sizes, means, "o")
    panel.set_ylim(0, 1.15 * high.max() + 0.01)
    panel.plot(sizes, sizes, "k:", label="maximally mixed")
    panel.set(xlabel="the first sites", ylabel="second Renyi entropy (bits)", xticks=sizes)
    plot.legend(loc="outside upper center", ncols=2, frameon=False)
    return plot


@plots.register
def _(shadow: Shadow, question: Question) -> dict[str, Plot]:
    drawn, n = {}, len(shadow.dims)
    asked = question.target is not None or question.observables
    if (question.entanglement or not asked) and shadow.entropies():
        drawn["Entropy against size"] = entropy_against_size(shadow, question.level)
    if n > 1:
        first = shadow if n <= MOST_SITES else shadow.reduced(range(MOST_SITES))
        drawn[f"The correlations of pairs among {len(first.dims)} sites"] = correlations(first)
    return drawn
