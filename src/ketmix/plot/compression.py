"""Plots of compression results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ketmix.circuits.result import Circuits
from ketmix.compression.problem import pose
from ketmix.compression.result import Compression
from ketmix.core.ensemble import Ensemble, SourceLike
from ketmix.core.results import Question
from ketmix.plot.canvas import SMALLEST, Axes, Plot, canvas, literal
from ketmix.plot.registry import plots
from ketmix.sizing.narrowest import Narrowest

AGAINST_K = "Fidelity against the number of latent qubits"


def _fidelity_panels(label: str, curves: Sequence[tuple[Any, Any, dict[str, Any]]]) -> Plot:
    """A limit and some results, as fidelity and again as infidelity on a logarithmic axis."""
    plot, (linear, logarithmic) = canvas(1, 2)
    for x, fidelities, style in curves:
        if len(x):
            linear.plot(x, fidelities, **style)
            logarithmic.semilogy(x, np.maximum(1 - np.array(fidelities), SMALLEST), **style)
    # A limit of exactly one would stretch the axis over sixteen decades.
    shown = [1 - f for _, fidelities, style in curves[1:] for f in fidelities]
    lowest = max(min(shown), SMALLEST) / 100
    if logarithmic.get_ylim()[0] < lowest:
        logarithmic.set_ylim(lowest, max(3 * max(shown), 1e4 * lowest))
    for panel, name in (linear, "fidelity"), (logarithmic, "1 - fidelity"):
        panel.set(xlabel=label, ylabel=name)
        panel.locator_params("x", integer=True, min_n_ticks=1)
    linear.ticklabel_format(useOffset=False)
    linear.legend()
    return plot


_LIMIT = {"color": "0.3", "linestyle": "--", "marker": "_"}
_ACHIEVED = {"color": "C0", "marker": "o", "label": "achieved"}
_TEST = {"color": "C1", "marker": "s", "fillstyle": "none", "label": "test states"}
_BASELINE = {"color": "C3", "linestyle": ":", "marker": "_", "label": "sending nothing"}


def fidelity_against_k(results: Sequence[Compression], test: SourceLike | None = None) -> Plot:
    """Results for one source, as from `compress_each_k`, under the spectral bound for every k.

    The bound is the sum of the 2^k largest eigenvalues of the average state. A dotted line shows
    the `baseline`.

    >>> result = km.compress(km.sources.haar(2), 1, rng=0)
    >>> plot = km.plot.fidelity_against_k([result])
    """
    results = sorted(results, key=lambda result: result.k)
    problem, ks = pose(results[0].source, 2), [result.k for result in results]
    every = range(1, max(*ks, (problem.span - 1).bit_length() - 1) + 1)
    held = {result.k: result.held_out.mean for result in results if result.held_out}
    curves: list[tuple[Any, Any, dict[str, Any]]] = [
        (every, [problem.spectral_bound(2**k) for k in every], _LIMIT | {"label": "upper bound"}),
        (ks, [result.fidelity for result in results], _ACHIEVED),
        (
            list(held),
            list(held.values()),
            {"color": "C2", "marker": "x", "label": "cross-validated"},
        ),
    ]
    if test is not None:
        curves.append((ks, [result.score(test) for result in results], _TEST))
    curves.append((every, [results[0].baseline] * len(every), _BASELINE))
    return _fidelity_panels("latent qubits k", curves)


def fidelity_against_cnots(
    circuits: Circuits | Sequence[Circuits], test: SourceLike | None = None
) -> Plot:
    """The curve that a search found, or several circuits for one result, between two yardsticks.

    >>> result = km.compress(km.sources.haar(2), 1, rng=0)
    >>> plot = km.plot.fidelity_against_cnots(km.to_circuits(result, max_cnots=1, rng=0))
    """
    several = [circuits] if isinstance(circuits, Circuits) else list(circuits)
    several.sort(key=lambda pair: max(pair.cnots))
    chosen, last = [max(pair.cnots) for pair in several], several[-1]
    points = dict(last.curve) | {max(pair.cnots): pair.fidelity for pair in several}
    cnots = sorted(points)
    curves: list[tuple[Any, Any, dict[str, Any]]] = [
        (cnots, [last.optimum] * len(cnots), _LIMIT | {"label": "any CNOT count"}),
        (cnots, [points[count] for count in cnots], _ACHIEVED | {"markersize": 4}),
        (cnots, [last.baseline] * len(cnots), _BASELINE),
    ]
    if test is not None:
        curves.append((chosen, [pair.score(test) for pair in several], _TEST))
    if last.noise:
        curves.append(
            (
                chosen[-1:],
                [last.noisy_fidelity],
                {"color": "C4", "marker": "*", "label": "under noise"},
            )
        )
    return _fidelity_panels("CNOTs in the longer circuit", curves)


@plots.register
def _(circuits: Circuits, question: Question) -> dict[str, Plot]:
    return {"Fidelity against CNOTs": fidelity_against_cnots(circuits, question.test)}


def state_fidelities(result: Compression) -> Plot:
    """How the fidelity is spread over the states of a finite source.

    >>> states = km.sources.haar(2).sample(6, rng=0)
    >>> plot = km.plot.state_fidelities(km.compress(states, 1, rng=0, cross_validate=False))
    """
    values = result.score_each(result.source)
    plot, (panel,) = canvas(width=6, height=3)
    panel.hist(values, 30, range=(values.min() - 1e-6, min(values.max() + 1e-6, 1)))
    panel.ticklabel_format(useOffset=False)
    panel.locator_params("x", nbins=5)
    panel.locator_params("y", integer=True)
    panel.set(xlabel=f"{result.objective} of a state", ylabel="states")
    return plot


def ancilla_grid(result: Narrowest) -> Plot:
    """The best fidelity for each pair of ancilla counts, shaded by what it gives up.

    >>> plot = km.plot.ancilla_grid(km.narrowest(km.sources.haar(2), 1, rng=0))
    """
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    k, first = result.k, result.architecture.n - result.k
    floor = max(result.tolerance / 10, 1e-12)
    losses = np.maximum(result.grid[-1, -1] - result.grid, floor)
    shade = LogNorm(floor, max(losses.max(), 100 * floor))
    plot, (panel,) = canvas(width=3 + 1.1 * (k + 1), height=1.6 + 0.8 * (k + 1))
    image = panel.imshow(losses, "Oranges", shade, origin="lower", aspect="auto")
    for (b, e), verdict in np.ndenumerate(result.verdicts):
        ink = "white" if shade(losses[b, e]) > 0.6 else "black"
        panel.text(e, b, f"{result.grid[b, e]:.6f}\n{verdict}", ha="center", va="center", color=ink)
    corner = result.decoder_ancillas - first - 0.5, result.encoder_ancillas - 0.5
    panel.add_patch(
        Rectangle(corner, 1, 1, fill=False, color="C0", linewidth=3, clip_on=False, zorder=3)
    )
    panel.set_xticks(range(k + 1), range(first, first + k + 1))
    panel.set(yticks=range(k + 1), xlabel="decoder ancillas $n_E$", ylabel="encoder ancillas $n_B$")
    plot.colorbar(image, label="fidelity given up")
    return plot


def curve_band(result: Compression) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of the runs' infidelities, at each epoch."""
    if result.curves is None:
        raise ValueError("the result has no learning curves; compress with method=Training()")
    return result.curves.mean(axis=0), result.curves.std(
        axis=0, ddof=min(len(result.curves) - 1, 1)
    )


def draw_curves(panel: Axes, results: Mapping[str, Compression]) -> None:
    for label, result in results.items():
        mean, spread = curve_band(result)
        epochs = np.arange(1, len(mean) + 1)
        (line,) = panel.plot(epochs, mean, label=literal(label))
        panel.fill_between(
            epochs,
            mean - 2 * spread,
            mean + 2 * spread,
            color=line.get_color(),
            alpha=0.25,
            linewidth=0,
        )
    panel.set(xlabel="epoch", ylabel="1 - fidelity")


def learning_curves(results: Mapping[str, Compression]) -> Plot:
    """Labelled results of `Training`: the runs' mean, within two standard deviations.

    >>> result = km.compress(km.sources.phase(2), 1, rng=0, method=km.Training(epochs=5))
    >>> plot = km.plot.learning_curves({"phase": result})
    """
    plot, (panel,) = canvas(width=6)
    draw_curves(panel, results)
    panel.set_yscale("log")
    panel.legend()
    return plot


@plots.register
def compression_plots(
    result: Compression, question: Question, others: Sequence[Compression] = ()
) -> dict[str, Plot]:
    """`others` are the same source's results at other k."""
    found = {AGAINST_K: fidelity_against_k([result, *others], question.test)}
    if isinstance(result.source, Ensemble):
        found["The fidelities of the states"] = state_fidelities(result)
    if result.curves is not None:
        found["Training"] = learning_curves({str(result.architecture): result})
    return found


@plots.register
def _(result: Narrowest, question: Question) -> dict[str, Plot]:
    grid = {"The best fidelity for each number of ancillas": ancilla_grid(result)}
    return grid | compression_plots(result, question)
