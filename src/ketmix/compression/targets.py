"""States that are to come out as other states."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ketmix.core.ensemble import Ensemble, Source, SourceLike, Term, as_ensemble, as_source
from ketmix.core.fields import Fields, close


class Targeted(Ensemble, kind="ensemble with targets"):
    """An ensemble with a ket t_x for each state: F = sum_x p_x <t_x| channel(rho_x) |t_x>."""

    targets: np.ndarray

    @classmethod
    def of(cls, states: Ensemble, targets: np.ndarray) -> Self:
        pairs = cls.unchecked(states.states)
        pairs.weights, pairs.reading, pairs.targets = states.weights, states.reading, targets
        return pairs

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Targeted:
        return Targeted.of(super().__getitem__(index), np.atleast_2d(self.targets[index]))

    def __repr__(self) -> str:
        return f"{super().__repr__()}, each with a target"

    @property
    def terms(self) -> list[Term]:
        return [Term(self.weights, self.factors, self.targets[:, None])]

    def to_record(self) -> dict[str, Any]:
        inputs = Ensemble.unchecked(self.states)
        inputs.weights, inputs.reading = self.weights, self.reading
        return {"inputs": inputs, "targets": self.targets}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        inputs = fields.part("inputs", Ensemble)
        targets = fields.array("targets", [len(inputs), inputs.dim])
        fields.require(close(np.vecdot(targets, targets), 1), "the targets are not normalised")
        return cls.of(inputs, targets)


def wanted(source: Source) -> Source:
    """The states that should come out."""
    if isinstance(source, Targeted):
        return Ensemble.unchecked(source.targets, source.weights)
    return source


def with_targets(name: str, source: SourceLike, targets: SourceLike | None) -> Source:
    """The checked source, with its targets if it has any."""
    if targets is None:
        return as_source(name, source)
    states, kets = as_ensemble(name, source), as_ensemble("targets", targets)
    if not kets.pure:
        raise ValueError("targets has a mixed state; each target must be a ket")
    if kets.dim != states.dim or len(kets) != len(states):
        raise ValueError(f"targets was {kets!r}; it must have a ket for each of the {states!r}")
    if np.ptp(kets.weights) > 1e-12 and not close(kets.weights, states.weights):
        raise ValueError("targets has weights of its own; give the weights with the states")
    rows = kets.states if kets.states.ndim == 2 else np.linalg.eigh(kets.states)[1][..., -1]
    return Targeted.of(states, rows)
