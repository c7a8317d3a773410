"""The best decoder for a given channel, and the proof that it is.

F = sum_i vec(D_i)^dagger R vec(D_i) for a positive matrix R that holds the source and the channel.
Any Y with I (x) Y^T >= R proves F <= tr Y for every decoder, since sum_i D_i^dagger D_i = I
(Fletcher, Shor and Win, Phys. Rev. A 75, 012338, 2007).
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ketmix.compression import objective
from ketmix.compression.problem import Problem, pose
from ketmix.compression.result import Compression, parts_of
from ketmix.core.arrays import Device
from ketmix.core.channel import Channel
from ketmix.core.fields import Fields
from ketmix.core.printing import decimals, fidelity_text, rounded_up
from ketmix.measurements.pretty_good import petz_recovery
from ketmix.numerics.ascent import certified

MAX_SIZE = 1024
"""The largest R: the span times the channel's output dimension."""
MOST_STEPS, WORK = 5000, 2e10
"""Limits on the last steps, and on their multiplications."""


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Compression, kind="recovery"):
    """The best decoder for a fixed channel, `encoder`. No other decoder exceeds `upper_bound`.

    petz_fidelity: that of the Petz map for the average state.

    >>> round(km.best_decoder(km.sources.haar(1), km.noise.bit_flip(0.3), rng=0).petz_fidelity, 6)
    0.72
    """

    petz_fidelity: float | None = field(default=None, kw_only=True)

    @property
    def isometric_guarantee(self) -> None:
        return None

    @property
    def small_sample(self) -> bool:
        """No encoder is fitted."""
        return False

    def as_compression(self) -> Compression:
        """The same pair, under the bound for any encoder."""
        n, k = self.architecture.n, self.k
        if self.encoder.shape[1:] != (2**k, 2**n) or k >= n:
            raise ValueError(f"{self.encoder!r} is no encoder from qubits to fewer qubits")
        parts = parts_of(self)
        parts["upper_bound"] = max(pose(self.source, 2**k).bound, self.fidelity)
        return Compression(**parts)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"petz_fidelity": self.petz_fidelity}

    def headline(self) -> str:
        return (
            f"The best decoder keeps {self.objective} {fidelity_text(self.fidelity)}; "
            f"no other can exceed {rounded_up(self.upper_bound, decimals(self.fidelity))}."
        )

    def rows(self) -> list[tuple[str, str]]:
        petz = self.petz_fidelity
        rows = [row for row in super().rows() if row[0] != "ancillas"]
        return rows + ([] if petz is None else [("Petz map", f"{petz:.9f}")])

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | {"petz_fidelity": self.petz_fidelity}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        petz = fields.optional("petz_fidelity", fields.fraction)
        return replace(super().from_record(fields), petz_fidelity=petz)

    def _check_shapes(self, fields: Fields) -> None:
        d, m = self.source.dim, self.encoder.shape[1]
        fields.require(
            (self.encoder.shape[2], self.decoder.shape[1:], self.noise) == (d, (d, m), None),
            "the source and channels do not have matching dimensions",
        )


def proved(problem: Problem, kraus: np.ndarray, decoder: np.ndarray) -> tuple[np.ndarray, float]:
    """A finished `decoder` for the (count, m, s) operators, and a bound on any other's fidelity."""
    _, m, s = kraus.shape
    gradients = objective.gradients(problem.terms, (kraus.shape[:2],), s * m, Device(), complex)
    # The gradient is R applied to each operator, so a full set of unit operators gives R^T.
    units = np.eye(s * m, dtype=complex).reshape(1, -1, m)
    form = gradients(kraus.reshape(1, -1, s), units)[1].reshape(s * m, s * m)
    return certified(
        decoder,
        lambda x: (x.reshape(-1, s * m) @ form).reshape(x.shape),
        lambda dual: np.linalg.eigvalsh(form - np.kron(np.eye(s), dual))[-1],
        min(MOST_STEPS, WORK / (s * m) ** 2 / (m + s * m / 10)),
    )


def petz_fidelity(problem: Problem, kraus: np.ndarray) -> float:
    channel = Channel(kraus)
    petz = petz_recovery(channel, np.diag(problem.spectrum))
    return objective.average_fidelity(problem.terms, channel, petz)
