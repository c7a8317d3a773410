"""What made a result: the method, its version and the seed."""

import numbers
import secrets
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.checks import Seed
from ketmix.core.fields import Fields
from ketmix.core.records import Recordable

METHODS = {
    "solver": 3,
    "training": 2,
    "keep and reset": 1,
    "best decoder": 2,
    "best measurement": 1,
    "best encoder": 1,
    "narrowest": 2,
    "smallest k": 2,
    "circuits": 3,
    "certificate": 1,
    "estimate": 4,
    "process": 2,
    "shadow": 2,
    "plan": 1,
    "average fidelity": 2,
}
"""Each computation's version. Raise it when the same input and seed come to give other figures."""

SEED_BITS = 53
"""Of a drawn seed: as many as any reader of JSON keeps."""


@dataclass(frozen=True)
class Origin(Recordable, kind="origin"):
    """seed: the `rng` that repeats the run; None if it was given a Generator, or drew nothing."""

    method: str
    version: int
    seed: int | None = None

    @classmethod
    def today(cls, method: str, seed: int | None = None) -> Self:
        return cls(method, METHODS[method], seed)

    @property
    def current(self) -> bool:
        """Whether the method is still as it was."""
        return METHODS.get(self.method) == self.version

    def to_record(self) -> dict[str, Any]:
        return {"method": self.method, "method_version": self.version, "seed": self.seed}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        seed = fields.optional("seed", fields.integer)
        return cls(fields.text("method"), fields.integer("method_version", 1), seed)


def seeded(method: str, rng: Seed) -> tuple[np.random.Generator, Origin]:
    """The generator for a run of `method`, and the run's origin. With no `rng`, a seed is drawn."""
    rng = secrets.randbits(SEED_BITS) if rng is None else rng
    seed = int(rng) if isinstance(rng, numbers.Integral) else None
    return checks.generator(rng), Origin.today(method, seed)
