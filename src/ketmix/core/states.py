"""Turn what users call a state into checked, exactly normalised arrays."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.linalg import dagger, factorize, gram, projectors, trace

ROUNDING = 0.02
"""How far a norm, trace or eigenvalue may be off and still count as rounding."""


class Quantum(Protocol):
    """A Qiskit or QuTiP state or operator."""

    @property
    def dims(self) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class FactoredState:
    """A density matrix too large to form: the sum of |f><f| over the rows of (rank, d) `factors`.

    Channels return it, and they and `fidelity` take it as it is. `np.asarray` forms the matrix.

    >>> state = km.Channel(np.eye(2**16, 2))([0.6, 0.8])
    >>> state
    FactoredState(dimension 65536, 1 factors)
    >>> state.diagonal()[:2].real
    array([0.36, 0.64])
    """

    factors: np.ndarray

    __array_priority__ = 1  # So that `array @ state` comes to `__rmatmul__`.

    @property
    def shape(self) -> tuple[int, int]:
        return self.factors.shape[1], self.factors.shape[1]

    def diagonal(self) -> np.ndarray:
        return np.vecdot(self.factors.T, self.factors.T)

    def trace(self) -> complex:
        return complex(np.vdot(self.factors, self.factors))

    def __matmul__(self, other: ArrayLike) -> np.ndarray:
        return self.factors.T @ (self.factors.conj() @ np.asarray(other))

    def __rmatmul__(self, other: ArrayLike) -> np.ndarray:
        return np.asarray(other) @ self.factors.T @ self.factors.conj()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        d = self.shape[0]
        checks.memory(f"a {d} x {d} density matrix, in place of its .factors,", 16 * d**2)
        return np.asarray(gram(self.factors), dtype)

    def __repr__(self) -> str:
        return f"FactoredState(dimension {self.shape[0]}, {len(self.factors)} factors)"


type StateLike = ArrayLike | Quantum | FactoredState
"""A (d,) ket, a (d, d) density matrix, or a Qiskit circuit that prepares a ket from |0...0>."""
type MatrixLike = ArrayLike | Quantum
"""An operator, or a stack of them."""


def plain(value: Any) -> Any:
    """The array inside a QuTiP or Qiskit object, or a circuit's unitary; anything else as it is."""
    if is_circuit(value):
        return _simulated(value, unitary=True)
    if isinstance(value, FactoredState):
        return np.asarray(value)
    if hasattr(value, "full"):
        matrix = value.full()
        if value.isbra:
            return matrix[0].conj()
        return matrix[:, 0] if value.isket else matrix
    if hasattr(value, "to_matrix"):
        return value.to_matrix()
    return getattr(value, "data", value) if hasattr(value, "dims") else value


def plain_state(value: Any) -> Any:
    """As `plain`, but a circuit stands for the ket that it prepares."""
    value = value.clifford.to_circuit() if type(value).__name__ == "StabilizerState" else value
    return _simulated(value, unitary=False) if is_circuit(value) else plain(value)


def is_state_object(value: Any) -> bool:
    """Whether this is a whole state by its type, and so no row of a matrix."""
    return isinstance(value, FactoredState) or is_circuit(value) or hasattr(value, "dims")


def is_circuit(value: Any) -> bool:
    return hasattr(value, "qubits") and hasattr(value, "count_ops")


def _simulated(circuit: Any, unitary: bool) -> np.ndarray:
    """A Qiskit circuit's matrix, or its first column, in Qiskit's order of amplitudes."""
    from qiskit.exceptions import QiskitError
    from qiskit.quantum_info import Operator, Statevector

    if circuit.parameters:
        raise ValueError(
            f"the circuit has the unbound parameters {[p.name for p in circuit.parameters][:6]}; "
            "give them values with assign_parameters"
        )
    if circuit.layout:
        compact, starts = compacted(circuit)
        found = _simulated(compact, unitary)[: 2 ** len(starts)]
        bits = np.arange(len(found))[:, None] >> np.arange(len(starts)) & 1
        return found[:, bits @ np.left_shift(1, starts)] if unitary else found
    n = circuit.num_qubits
    _check_coherent(circuit, range(n), set(range(n)) if unitary else set())
    checks.memory(f"simulating a circuit of {n} qubits", 48 * 2 ** (2 * n if unitary else n))
    try:
        return (Operator if unitary else Statevector)(circuit).data
    except QiskitError as error:
        raise ValueError(
            f"the circuit cannot be simulated: {error}; build it from gates with definitions"
        ) from error


def compacted(circuit: Any) -> tuple[Any, list[int]]:
    """A transpiled circuit on the qubits that it uses, and where its own qubits start there.

    They end in their own order, below any ancillas, which end in |0> again.
    """
    from qiskit import QuantumCircuit

    ends = circuit.layout.final_index_layout()
    starts = circuit.layout.initial_index_layout(filter_ancillas=True)
    steps = [
        (step.operation, [circuit.find_bit(qubit).index for qubit in step.qubits], step.clbits)
        for step in circuit.data
        if step.name not in ("barrier", "delay")
    ]
    wires = list(dict.fromkeys([*ends, *starts, *(wire for _, on, _ in steps for wire in on)]))
    compact = QuantumCircuit(len(wires), global_phase=circuit.global_phase)
    compact.add_bits(circuit.clbits)
    for operation, on, clbits in steps:
        compact.append(operation, list(map(wires.index, on)), clbits)
    return compact, list(map(wires.index, starts))


def _check_coherent(circuit: Any, wires: Any, used: set[int]) -> None:
    """Refuse steps with a random outcome. A reset of a qubit that is not `used` yet has none."""
    from qiskit.circuit import Gate

    where = dict(zip(circuit.qubits, wires, strict=True))
    for step in circuit.data:
        on, operation = [where[qubit] for qubit in step.qubits], step.operation
        if step.clbits or step.is_control_flow():
            raise ValueError(
                f"the circuit has a measurement or control flow ({step.name!r}), so it stands for "
                "no one state or unitary; take that out, as remove_final_measurements does"
            )
        if step.name in ("reset", "initialize") and used.intersection(on):
            raise ValueError(
                f"the circuit resets a qubit that is in use ({step.name!r}), so it stands for no "
                "one ket or unitary; take that out, or pass its density matrix or Kraus operators"
            )
        composite = not isinstance(operation, Gate) and step.name != "initialize"
        if composite and getattr(operation, "definition", None) is not None:
            _check_coherent(operation.definition, on, used)
        elif step.name not in ("reset", "barrier", "delay"):
            used.update(on)


def as_states(name: str, states: Any) -> np.ndarray:
    """Many states, as (N, d) kets or (N, d, d) density matrices."""
    if (single := plain_state(states)) is not states:
        states = [single]
    if isinstance(states, list | tuple) or getattr(states, "dtype", None) == np.dtype(object):
        states = _same_shape(name, [plain_state(state) for state in states])
    array = checks.finite_array(name, states)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim == 1:
        array = array[None]
    square = array.ndim == 3 and array.shape[1] == array.shape[2]
    if not (array.ndim == 2 or square) or array.size == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (N, d) kets or (N, d, d) density "
            "matrices, and not empty"
        )
    return _density_matrices(name, array) if square else _kets(name, array)


def as_state(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    """One state, as a (d,) ket or a (d, d) density matrix."""
    array = checks.finite_array(name, plain_state(state))
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim not in (1, 2) or array.shape[0] != array.shape[-1]:
        raise ValueError(f"{name} has shape {array.shape}; it must be a ket or a density matrix")
    if dim is not None and len(array) != dim:
        raise ValueError(f"{name} has dimension {len(array)}; it must have dimension {dim}")
    return as_states(name, array[None])[0]


def as_density(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    array = as_state(name, state, dim)
    return projectors(array) if array.ndim == 1 else array


def as_factors(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    """One state, as (rank, d) rows whose `gram` it is."""
    if isinstance(state, FactoredState):
        if dim not in (None, state.shape[0]):
            raise ValueError(f"{name} has dimension {state.shape[0]}; it must have dimension {dim}")
        return state.factors
    array = as_state(name, state, dim)
    return array[None] if array.ndim == 1 else factorize(array)


def _same_shape(name: str, states: list[Any]) -> list[Any]:
    sizes = [len(state) if hasattr(state, "__len__") else 1 for state in states]
    for index, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(
                f"{name} has ragged rows: row 0 has {sizes[0]} entries and row {index} has {size}"
            )
    if {getattr(state, "ndim", None) for state in states} == {1, 2}:
        return [projectors(state) if state.ndim == 1 else state for state in states]
    return states


def _kets(name: str, kets: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.sqrt(np.vecdot(kets, kets).real)
    if (bad := np.flatnonzero(~(abs(norms - 1) <= ROUNDING))).size:
        index = bad[0]
        if not kets[index].any():
            raise ValueError(f"{name}[{index}] is the zero vector, which is not a state")
        hint = "normalise each row"
        with np.errstate(over="ignore", invalid="ignore"):
            columns = np.linalg.norm(kets, axis=0)
        if len(kets) > 1 and np.allclose(columns, 1, atol=ROUNDING):
            hint = "the columns are normalised, so transpose the array: states are rows"
        elif kets.shape[0] == kets.shape[1] and abs(np.trace(kets) - 1) <= ROUNDING:
            hint = "if this is one density matrix, give it the shape (1, d, d)"
        raise ValueError(
            f"{name}[{index}] is not normalised: its norm is {norms[index]:.4g}; {hint}"
        )
    kets /= norms[:, None]
    return kets


def positive_matrices(name: str, matrices: np.ndarray) -> np.ndarray:
    """A (N, d, d) stack made exactly Hermitian and positive, if it is so up to rounding."""
    adjoint = dagger(matrices)
    if (bad := np.flatnonzero(abs(matrices - adjoint).max(axis=(1, 2)) > ROUNDING / 2)).size:
        raise ValueError(f"{name}[{bad[0]}] is not Hermitian")
    matrices = (matrices + adjoint) / 2
    try:
        np.linalg.cholesky(matrices + 1e-13 * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        if values.min() < -ROUNDING / 2:
            raise ValueError(
                f"{name}[{values[:, 0].argmin()}] has the negative eigenvalue "
                f"{values.min():.3g}; it must be positive semidefinite"
            ) from None
        return (vectors * values.clip(0)[:, None]) @ dagger(vectors)
    return matrices


def _density_matrices(name: str, matrices: np.ndarray) -> np.ndarray:
    traces = trace(matrices)
    if (bad := np.flatnonzero(abs(traces - 1) > ROUNDING)).size:
        raise ValueError(f"{name}[{bad[0]}] is not normalised: its trace is {traces[bad[0]]:.4g}")
    matrices = positive_matrices(name, matrices)
    matrices /= trace(matrices)[:, None, None]
    return matrices
