"""What the `p_idx` of a qiskit-experiments run stands for."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ketmix.measurements.qiskit import decoding

_LETTERS = {"PauliPreparationBasis": "01+r", "Pauli6PreparationBasis": "01+-rl"}
Indices = tuple[int, ...]


def resolve(
    experiment: Any, path: Indices, qubits: list[int] | None, used: Collection[Indices]
) -> tuple[dict[Indices, tuple[str, ...]], dict[str, np.ndarray], str]:
    """Each `p_idx`'s names by site, the states of any that are no letters, and what was taken."""
    if experiment is None:
        kind = list(_LETTERS)[max(map(max, used)) > 3]
        return _lettered(kind, used), {}, f"assumed to be {kind}, since the data names none"
    if isinstance(experiment, Mapping):
        kind, states = _encoded(experiment, path)
        if states is None:
            return _lettered(kind, used), {}, kind
        found = {(q, i): decoding.matrix(states[str(i)]) for key in used for q, i in enumerate(key)}
    else:
        kind, found = _live(experiment, path, qubits or [], used)
    names = {key: tuple(f"qubit {q} state {i}" for q, i in enumerate(key))[::-1] for key in used}
    return names, {f"qubit {q} state {i}": state for (q, i), state in found.items()}, kind


def _lettered(kind: str, used: Collection[Indices]) -> dict[Indices, tuple[str, ...]]:
    return {key: tuple(_LETTERS[kind][index] for index in reversed(key)) for key in used}


def _live(
    experiment: Any, path: Indices, qubits: list[int], used: Collection[Indices]
) -> tuple[str, dict[tuple[int, int], np.ndarray]]:
    for index in path:
        experiment = experiment.component_experiment(index)
    options = experiment.analysis.options if experiment.analysis is not None else {}
    basis = options.get("preparation_basis") or experiment.config().kwargs["preparation_basis"]
    qubits = list(options.get("preparation_qubits") or qubits)
    pairs = {(q, i) for key in used for q, i in enumerate(key)}
    found = {(q, i): np.asarray(basis.matrix([i], [qubits[q]])) for q, i in pairs}
    for key in used:
        factors = [found[pair] for pair in enumerate(key)]
        if not np.allclose(basis.matrix(key, qubits), reduce(np.kron, factors[::-1])):
            raise ValueError(
                f"the basis {basis.name!r} prepares states that are no products; give them to "
                "Counts.from_preparations"
            )
    return basis.name, found


def _encoded(experiment: Any, path: Indices) -> tuple[str, Any]:
    name, config = decoding.class_name(experiment), decoding.settings(experiment)
    if name == "MitigatedProcessTomography":
        return "PauliPreparationBasis", None
    if name == "BatchExperiment" and path:
        return _encoded(config["args"][0][path[0]], path[1:])
    node = config["kwargs"]["preparation_basis"]
    kind, content = decoding.class_name(node), decoding.settings(node)
    if kind in _LETTERS:
        return str(kind), None
    if kind != "LocalPreparationBasis" or set(content) & {"default_states", "qubit_states"} != {
        "default_states"
    }:
        raise ValueError(
            "the JSON does not hold the matrices of the experiment's preparations. If you trust "
            "the file, load it with ExperimentDecoder and pass the object to Counts.from_qiskit"
        )
    return content["name"], content["default_states"]
