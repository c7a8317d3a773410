"""The target of a process, in any of the ways that users give it."""

import math
import re
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel, minimal_kraus
from ketmix.core.states import MatrixLike
from ketmix.measurements.labels import PAULI, PAULI_OPERATORS

GATES = {
    **{letter.lower(): PAULI_OPERATORS[letter] for letter in "XYZ"},
    "h": PAULI["X"],
    "s": np.diag([1, 1j]),
    "t": np.diag([1, 1j**0.5]),
    "sx": np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2,
    "cnot": np.eye(4)[[0, 1, 3, 2]],
    "cz": np.diag([1, 1, 1, -1]),
    "swap": np.eye(4)[[0, 2, 1, 3]],
    "iswap": np.eye(4)[[0, 2, 1, 3]] * [1, 1j, 1j, 1],
    "toffoli": np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]],
}
"""Controls are on the left, which is Qiskit's highest qubit."""
GATE_NAMES = f"identity, {', '.join(GATES)}, or a rotation in degrees such as rx:90 or rzz:45"
type GateLike = MatrixLike | Channel | str
_ROTATION = re.compile(r"r([ixyz]{1,4}):(-?\d+\.?\d*)")


def is_gate_name(name: str) -> bool:
    return name.lower() in ("identity", *GATES) or bool(_ROTATION.fullmatch(name.lower()))


def named_gate(name: str, dim: int) -> np.ndarray:
    """`dim` is the identity's."""
    if not is_gate_name(name):
        raise ValueError(f"target was {name!r}; it must be a unitary, or one of {GATE_NAMES}")
    if not (match := _ROTATION.fullmatch(name.lower())):
        return GATES.get(name.lower(), np.eye(dim))
    axis = reduce(np.kron, [PAULI_OPERATORS[letter] for letter in match[1].upper()])
    half = math.radians(float(match[2])) / 2
    return math.cos(half) * np.eye(len(axis)) - 1j * math.sin(half) * axis


def _passed(target: Any, inputs: int, outputs: int) -> np.ndarray:
    """One matrix, or what a lossy process's `mean` lets through, as Kraus operators; or none."""
    if isinstance(target, Channel) and target.shape[1:] == (outputs + 1, inputs):
        return minimal_kraus(target.kraus[:, :-1])
    if np.shape(target) == (outputs, inputs):
        return checks.finite_array("target", target)[None]
    return np.zeros(0)


def as_gate(target: Any, inputs: int, outputs: int, lossy: bool = False) -> np.ndarray:
    """As few Kraus operators as it needs. If `lossy`, any one matrix serves, up to a factor."""
    if isinstance(target, str):
        target = named_gate(target, inputs)
    elif type(target).__name__ in ("Choi", "Kraus", "SuperOp", "PTM", "Chi", "Stinespring"):
        from qiskit.quantum_info import Kraus

        target = Kraus(target).data
    if lossy and (passed := _passed(target, inputs, outputs)).any():
        return passed * inputs**0.5 / np.linalg.norm(passed)
    try:
        channel = target if isinstance(target, Channel) else Channel(target)
    except ValueError as error:
        raise ValueError(
            f"target must be a unitary or a Channel, as process.mean is: {error}"
        ) from error
    if channel.shape[1:] != (outputs, inputs):
        raise ValueError(
            f"the target takes dimension {channel.shape[2]} to {channel.shape[1]}, and the process "
            f"takes {inputs} to {outputs}"
        )
    return (channel if len(channel.kraus) == 1 else channel.minimal()).kraus
