"""Plots of estimated processes."""

from ketmix.core.results import Question
from ketmix.measurements.gates import GateLike
from ketmix.plot.canvas import Plot, canvas
from ketmix.plot.estimation import distribution, heat_map, residuals
from ketmix.plot.registry import plots
from ketmix.tomography.processes.result import ROTATION_UP_TO, Process


def transfer_matrix(process: Process, target: GateLike | None = None) -> Plot:
    """The Pauli transfer matrix, its difference from a `target`'s, and its errors.

    >>> table = {p: {b: [50, 50] for b in "XYZ"} for p in "01+r"}
    >>> process = km.estimate_process(km.Counts.from_preparations(table), rng=0)
    >>> plot = km.plot.transfer_matrix(process, "identity")
    """
    mean = process.transfer_matrix()
    maps = {"transfer matrix": (mean, "RdBu_r", -1.0, 1.0)}
    if target is not None:
        gap = mean - process.transfer_matrix(target)
        maps["less the target's"] = gap, "PuOr_r", -abs(gap).max() - 1e-9, abs(gap).max() + 1e-9
    if process.counts.dim <= ROTATION_UP_TO:
        maps["standard error"] = process.transfer_std, "Purples", 0, process.transfer_std.max()
    plot, panels = canvas(1, len(maps), 4.9, 4.2)
    for panel, (title, (values, colours, low, high)) in zip(panels, maps.items(), strict=True):
        image = heat_map(panel, values, *process.paulis, colours, low, high, 3)
        panel.set(title=title, xlabel="input", ylabel="output")
        plot.colorbar(image, ax=panel, shrink=0.8)
    if not process.converged:
        plot.suptitle("NOT CONVERGED", color="red")
    return plot


@plots.register
def _(process: Process, question: Question) -> dict[str, Plot]:
    target, drawn = question.target, {}
    if set(process.counts.dims) == {2}:
        drawn["The Pauli transfer matrix"] = transfer_matrix(process, target)
    if target is not None:
        found = distribution(process.fidelity(target), "process fidelity", question.level)
        drawn["The distribution of the process fidelity"] = found
    return drawn | {"The residuals of each setting": residuals(process)}
