"""Noise on one qubit, by name."""

from collections.abc import Callable

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel

__all__ = ["bit_flip", "damping", "dephasing", "depolarizing", "erasure"]


def _pauli(x: float, y: float, z: float) -> Channel:
    paulis = np.array([np.eye(2), [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], np.diag([1, -1])])
    chances = np.array([1 - x - y - z, x, y, z])
    return Channel((np.sqrt(chances)[:, None, None] * paulis)[chances > 0])


def depolarizing(p: float) -> Channel:
    """rho -> (1 - p) rho + p I/2, so that each of X, Y and Z strikes with probability p/4.

    >>> km.noise.depolarizing(0.2)([1, 0]).diagonal().real
    array([0.9, 0.1])
    """
    return _pauli(*[checks.number("p", p, 0, 1) / 4] * 3)


def dephasing(p: float) -> Channel:
    """rho -> (1 - p) rho + p Z rho Z.

    >>> km.noise.dephasing(0.25)([0.6, 0.8])[0].real
    array([0.36, 0.24])
    """
    return _pauli(0, 0, checks.number("p", p, 0, 1))


def bit_flip(p: float) -> Channel:
    """rho -> (1 - p) rho + p X rho X.

    >>> km.noise.bit_flip(0.1)([1, 0]).diagonal().real
    array([0.9, 0.1])
    """
    return _pauli(checks.number("p", p, 0, 1), 0, 0)


def damping(gamma: float) -> Channel:
    """|1> decays to |0> with probability `gamma`.

    >>> km.noise.damping(0.1)([0, 1]).diagonal().real
    array([0.1, 0.9])
    """
    gamma = checks.number("gamma", gamma, 0, 1)
    return Channel(np.array([[[1, 0], [0, 1 - gamma]], [[0, gamma], [0, 0]]]) ** 0.5)


def erasure(p: float) -> Channel:
    """With probability p the qubit is replaced by a third level, |2>, which the decoder can see.

    >>> km.noise.erasure(0.1)([1, 0]).diagonal().real
    array([0.9, 0. , 0.1])
    """
    p, flag = checks.number("p", p, 0, 1), np.eye(3)[2]
    lost = [np.sqrt(p) * np.outer(flag, row) for row in np.eye(2)]
    return Channel([np.sqrt(1 - p) * np.eye(3, 2), *lost])


NAMED: dict[str, Callable[[float], Channel]] = {
    "depolarizing": depolarizing,
    "depolarising": depolarizing,
    "dephasing": dephasing,
    "bit-flip": bit_flip,
    "damping": damping,
    "erasure": erasure,
}


def named(text: str) -> Channel:
    """The channel for a text such as "damping:0.05"."""
    name, _, strength = text.partition(":")
    make = NAMED[checks.choice("noise", name.strip().lower().replace("_", "-"), NAMED)]
    try:
        value = float(strength)
    except ValueError:
        raise ValueError(f"noise was {text!r}; give a probability, as in '{name}:0.05'") from None
    return make(value)
