"""What the `m_idx` of a qiskit-experiments run stands for."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ketmix.measurements.qiskit import decoding

_PAULI = "PauliMeasurementBasis"
_MAX_PRODUCT_CHECKS = 2000

Settings = Collection[tuple[int, ...]]


@dataclass(frozen=True)
class Basis:
    """A measurement basis. Its lists go by measured qubit, in Qiskit's order.

    povms: each qubit's POVM for each index, or None for the Pauli basis.
    confusion: each qubit's matrix from the mitigator of a Pauli basis, if it has one.
    """

    name: str = _PAULI
    povms: list[dict[int, np.ndarray]] | None = None
    confusion: list[np.ndarray] | None = None
    ignored: dict[str, str] = field(default_factory=dict)
    conventions: tuple[str, ...] = ()


def resolve(experiment: Any, path: tuple[int, ...], qubits: list[int], settings: Settings) -> Basis:
    """The basis of the experiment at `path`, which measured the physical `qubits`."""
    if experiment is None:
        return Basis(
            conventions=("the data does not name its basis, so Qiskit's Pauli basis is assumed",)
        )
    if isinstance(experiment, Mapping):
        return _encoded(_encoded_basis(experiment, path), qubits, settings)
    for index in path:
        experiment = experiment.component_experiment(index)
    return _live(experiment, qubits, settings)


def _unnamed(name: str | None) -> ValueError:
    return ValueError(
        f"the experiment, a {name}, does not say which basis it measures in; pass its .data() if "
        "that is the Pauli basis, and otherwise use Counts.from_bases"
    )


def _live(experiment: Any, qubits: list[int], settings: Settings) -> Basis:
    """The analysis has the last word, since that is where users set a mitigated basis."""
    options = experiment.analysis.options if experiment.analysis is not None else {}
    basis = options.get("measurement_basis") or experiment.config().kwargs.get("measurement_basis")
    if basis is None:
        raise _unnamed(type(experiment).__name__)
    qubits = list(options.get("measurement_qubits") or qubits)
    ignored = {}
    if options.get("conditional_measurement_indices"):
        ignored["conditional_measurement_indices"] = "the state is that of all the measured qubits"
    if type(basis).__name__ == _PAULI and type(basis).__module__.startswith("qiskit_experiments."):
        read = [_povm(basis, 0, qubit).diagonal(axis1=1, axis2=2).real for qubit in qubits]
        mitigated = any((matrix != np.eye(2)).any() for matrix in read)
        return Basis(confusion=read if mitigated else None, ignored=ignored)
    return Basis(basis.name, _local_povms(basis, qubits, settings), ignored=ignored)


def _povm(basis: Any, index: int, qubit: int) -> np.ndarray:
    return np.array([basis.matrix([index], outcome, [qubit]) for outcome in (0, 1)])


def _local_povms(basis: Any, qubits: list[int], settings: Settings) -> list[dict[int, np.ndarray]]:
    refusal = (
        f"the basis {basis.name!r} gives no product of one-qubit measurements with two outcomes "
        "each; give its matrices to Counts.from_povms"
    )
    try:
        povms = [
            {index: _povm(basis, index, qubit) for index in set(indices)}
            for qubit, indices in zip(qubits, zip(*settings, strict=True), strict=True)
        ]
        if set(basis.outcome_shape(qubits)) == {2} and _is_product(basis, qubits, settings, povms):
            return povms
    except (NotImplementedError, ValueError) as error:
        raise ValueError(refusal) from error
    raise ValueError(refusal)


def _is_product(
    basis: Any, qubits: list[int], settings: Settings, povms: list[dict[int, np.ndarray]]
) -> bool:
    """A basis may hold joint POVMs too. An odd stride through a large one meets every outcome."""
    cells = list(itertools.product(settings, range(2 ** len(qubits))))
    for setting, outcome in cells[:: len(cells) // _MAX_PRODUCT_CHECKS | 1]:
        factors = [povms[i][index][outcome >> i & 1] for i, index in enumerate(setting)]
        if not np.allclose(basis.matrix(setting, outcome, qubits), reduce(np.kron, factors[::-1])):
            return False
    return True


def _encoded_basis(experiment: Any, path: tuple[int, ...]) -> Any:
    """The basis that an encoded experiment names, or None where it is always plain Pauli."""
    name, config = decoding.class_name(experiment), decoding.settings(experiment)
    if name in ("MitigatedStateTomography", "MitigatedProcessTomography"):
        return None
    if name == "BatchExperiment" and path:
        return _encoded_basis(config["args"][0][path[0]], path[1:])
    if path or config["kwargs"].get("measurement_basis") is None:
        raise _unnamed(name)
    analysis = decoding.settings(config["kwargs"].get("analysis"))
    options = analysis.get("options", {}) if isinstance(analysis, Mapping) else {}
    return options.get("measurement_basis") or config["kwargs"]["measurement_basis"]


def _encoded(node: Any, qubits: list[int], settings: Settings) -> Basis:
    if node is None:
        return Basis()
    name, content = decoding.class_name(node), decoding.settings(node)
    silent = ("the JSON leaves out a basis or mitigator that was set only on the analysis",)
    if name == _PAULI:
        mitigator = content.get("mitigator")
        confusion = None if mitigator is None else _encoded_confusion(mitigator, qubits)
        return Basis(confusion=confusion, conventions=silent)
    if (
        name != "LocalMeasurementBasis"
        or "default_povms" not in content
        or "qubit_povms" in content
    ):
        raise ValueError(
            f"the experiment measures in {content.get('name', name)!r}, not the Pauli basis, and "
            "the JSON does not hold that basis's matrices. If you trust the file, load it with "
            "ExperimentDecoder and pass the object to Counts.from_qiskit; or use Counts.from_bases"
        )
    povms = {
        index: np.array([decoding.matrix(x) for x in content["default_povms"][str(index)]])
        for index in set(itertools.chain(*settings))
    }
    if any(len(povm) != 2 for povm in povms.values()):
        raise ValueError(
            f"the basis {content['name']!r} does not have two outcomes; use Counts.from_bases"
        )
    return Basis(content["name"], [povms] * len(qubits), conventions=silent)


def _encoded_confusion(mitigator: Any, qubits: list[int]) -> list[np.ndarray]:
    """As in Qiskit, a qubit that the mitigator does not cover is read without error."""
    content = decoding.settings(mitigator)
    matrices = [decoding.matrix(node).real for node in content["assignment_matrices"]]
    covered = content["qubits"]
    if decoding.class_name(covered) == "builtins.range":
        # The encoder drops a range's bounds. The default starts at 0, as any that covers 0 does.
        covered = range(len(matrices))
        if 0 not in qubits or not set(qubits) <= set(covered):
            raise ValueError(
                "the JSON does not say which qubits the basis's mitigator covers; give the "
                "mitigator its qubits as a list, or pass the live data to Counts.from_qiskit"
            )
    elif not isinstance(covered, list):
        covered = decoding.matrix(covered).real.tolist()
    known = dict(zip(covered, matrices, strict=True))
    return [known.get(qubit, np.eye(2)) for qubit in qubits]
