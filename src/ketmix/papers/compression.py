"""Figures 2 to 4 and Table 2 of the compression paper."""

import math
from functools import partial
from typing import Any

import numpy as np

from ketmix import sources
from ketmix.compression.training import Training
from ketmix.core.ensemble import Ensemble, Source
from ketmix.jobs.tasks import Compress, Task
from ketmix.papers.exhibit import Exhibit, Finished, Protocol, Rows
from ketmix.plot.canvas import Axes, Plot, canvas
from ketmix.plot.compression import curve_band, draw_curves

CASES = [(2, 1), (3, 1), (3, 2), (4, 1), (4, 2), (4, 3)]
DATASETS = ("near-reference", "mnist")
TRAIN, TEST = 2000, 1000
"""The sizes of the compression paper's data sets."""
EPSILON = 0.1
"""Its near-reference states' weight outside the reference."""
STEPS_PER_EPOCH = math.ceil(TRAIN / Training.batch_size)
PHASE_INFIDELITY = 0.25
"""The phase source's reference line in the compression paper's Figure 2."""
QUICK: dict[str, Any] = {"epochs": 80, "learning_rate": 4e-3, "runs": 3}
FULL: dict[str, Any] = {"epochs": 500, "learning_rate": 1e-3, "runs": 5}
"""The compression paper's schedule. `QUICK` makes up for fewer epochs with longer steps."""


def architectures(name: str, n: int, k: int) -> list[tuple[int, int]]:
    """The ancillas that the compression paper compares on each data set."""
    if name == "mnist":
        return [(0, n - k), (k, n - k), (k, n - k + 1)]
    return [(0, n - k), (0, n), (k, n)]


def dataset(name: str, n: int, k: int, protocol: Protocol) -> tuple[Ensemble, Ensemble]:
    """The training states and the test states."""
    rng = np.random.default_rng(protocol.seed)
    if name == "mnist":
        if len(protocol.images) < TRAIN + TEST:
            raise ValueError(
                f"{protocol.mnist} has {len(protocol.images)} images; it takes {TRAIN + TEST}"
            )
        states = sources.images(
            protocol.images[rng.permutation(len(protocol.images))[: TRAIN + TEST]], n, k
        )
    else:
        states = (
            sources.phase(n) if name == "phase" else sources.near_reference(n, EPSILON)
        ).sample(TRAIN + TEST, rng)
    return states[:TRAIN], states[TRAIN:]


def _comparison(
    name: str,
    k: int,
    ancillas: list[tuple[int, int]],
    pair: tuple[Source, Source],
    protocol: Protocol,
    **changes: Any,
) -> dict[Any, Task]:
    """Training, and the default solver, on each architecture."""
    n, schedule = pair[0].dim.bit_length() - 1, (FULL if protocol.full else QUICK) | changes
    shared: dict[str, Any] = {
        "states": pair[0],
        "test": pair[1],
        "k": k,
        "seed": protocol.seed,
        "device": protocol.device,
    }
    return {
        (name, (n, k, b, e), method): Compress(
            encoder_ancillas=b, decoder_ancillas=e, method=method, **shared, **options
        )
        for b, e in ancillas
        for method, options in [("training", schedule), ("solver", {})]
    }


def _phase_tasks(protocol: Protocol) -> dict[Any, Task]:
    ancillas, exact = [(1, 1), (1, 2)], sources.phase(2)
    sampled = _comparison("phase, sampled", 1, ancillas, dataset("phase", 2, 1, protocol), protocol)
    # An exact source takes one step an epoch, against a sample's many.
    epochs = (FULL if protocol.full else QUICK)["epochs"] * STEPS_PER_EPOCH
    return sampled | _comparison(
        "phase, exact", 1, ancillas, (exact, exact), protocol, epochs=epochs
    )


def _grid_tasks(names: tuple[str, ...], protocol: Protocol) -> dict[Any, Task]:
    tasks: dict[Any, Task] = {}
    for name in names:
        for n, k in reversed(CASES):
            tasks |= _comparison(
                name, k, architectures(name, n, k), dataset(name, n, k, protocol), protocol
            )
    return tasks


def _draw_panel(panel: Axes, finished: Finished, name: str, case: tuple[int, int]) -> list[float]:
    """One case's curves, with the solver's test infidelity dotted. Returns where they all end."""
    shapes = [
        s for source, s, method in finished if (source, s[:2], method) == (name, case, "training")
    ]
    trained = {str(shape): finished[name, shape, "training"][0] for shape in shapes}
    draw_curves(panel, trained)
    solved = [1 - finished[name, shape, "solver"][1].figures["test_fidelity"] for shape in shapes]
    for index, value in enumerate(solved):
        panel.axhline(
            value, color=f"C{index}", linestyle=":", label="default solver" * (index == 0)
        )
    return solved + [float(curve_band(result)[0][-1]) for result in trained.values()]


def _zoom(panel: Axes, ends: list[float]) -> None:
    low, high = min(ends), max(ends)
    panel.set_ylim(low - 0.3 * (high - low), high + 1.2 * (high - low))
    panel.legend(fontsize=8, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.18))


def _shape_columns(name: str, shape: tuple[int, ...]) -> dict[str, Any]:
    return {
        "source": name,
        **dict(zip(("n", "k", "encoder_ancillas", "decoder_ancillas"), shape, strict=True)),
    }


def _curve_rows(finished: Finished) -> Rows:
    return [
        _shape_columns(name, shape)
        | {"epoch": epoch, "test_infidelity": mean, "two_sigma": 2 * spread}
        for (name, shape, method), (result, _) in finished.items()
        if method == "training"
        for epoch, (mean, spread) in enumerate(np.transpose(curve_band(result)).tolist(), 1)
    ]


def _figure_2(finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    plot, panels = canvas(2, 2)
    for index, panel in enumerate(panels):
        name = ("phase, sampled", "phase, exact")[index % 2]
        ends = _draw_panel(panel, finished, name, (2, 1))
        panel.axhline(PHASE_INFIDELITY, color="black", linestyle="--", linewidth=1, label="1/4")
        panel.set_title(name + ", magnified" * (index > 1))
        if index > 1:
            _zoom(panel, [*ends, PHASE_INFIDELITY])
    plot.suptitle("Test infidelity with two standard deviations, for each $(n, k, n_B, n_E)$")
    return _curve_rows(finished), plot


def _grid_plot(name: str, finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    plot, panels = canvas(2, 3, 4.2, 3.3)
    for panel, (n, k) in zip(panels, CASES, strict=True):
        _zoom(panel, _draw_panel(panel, finished, name, (n, k)))
        panel.set_title(f"n = {n}, k = {k}")
    plot.suptitle(
        f"{name}: test infidelity with two standard deviations, for each $(n, k, n_B, n_E)$"
    )
    return _curve_rows(finished), plot


def _table_2(finished: Finished, protocol: Protocol) -> tuple[Rows, None]:
    rows = []
    for name, shape in sorted({label[:2] for label in finished}):
        (result, trained), (_, solved) = (
            finished[name, shape, method] for method in ("training", "solver")
        )
        runs, epochs = result.curves.shape
        rows.append(
            _shape_columns(name, shape)
            | {
                "epochs": epochs,
                "training_seconds": trained.seconds / runs,
                "solver_seconds": solved.seconds,
                "training_infidelity": 1 - trained.figures["fidelity"],
                "solver_infidelity": 1 - solved.figures["fidelity"],
            }
        )
    return rows, None


EXHIBITS = {
    "compression-2": Exhibit(_phase_tasks, _figure_2),
    **{
        f"compression-{number}": Exhibit(partial(_grid_tasks, (name,)), partial(_grid_plot, name))
        for number, name in enumerate(DATASETS, 3)
    },
    "compression-table-2": Exhibit(partial(_grid_tasks, DATASETS), _table_2),
}
