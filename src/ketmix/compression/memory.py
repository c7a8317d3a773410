"""The channel N between encoder and decoder, kept as a product of channels on its sites."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import Array, Device, namespace
from ketmix.core.channel import Channel
from ketmix.core.fields import Fields
from ketmix.core.linalg import dagger
from ketmix.sources.noise import named

type NoiseLike = str | Channel | Sequence[str | Channel]
"""A channel or a name, for each latent qubit or for them all, or a list with one for each."""
type Action = Callable[[Array], Array]
"""A linear map on a stack of matrices."""

MAX_OUTPUT = 1024
"""A decoder has up to d m^2 entries for this input dimension m."""
WIDE = 16
"""A site of more dimensions than this goes by its Kraus operators, and not by a d^4 matrix."""


class Memory(Channel, kind="memory"):
    """`sites[0]` (x) `sites[1]` (x) ..., whose Kraus operators are formed only on request."""

    def __init__(self, sites: Sequence[Channel], label: str = "") -> None:
        self.sites, self.label = tuple(sites), label

    @property
    def shape(self) -> tuple[int, int, int]:
        count, outputs, inputs = map(math.prod, zip(*(s.shape for s in self.sites), strict=True))
        return count, outputs, inputs

    @cached_property
    def kraus(self) -> np.ndarray:
        checks.memory("the noise's Kraus operators", 32 * math.prod(self.shape))
        product = np.ones((1, 1, 1))
        for site in self.sites:
            product = np.kron(product, site.kraus)
        return product

    def __repr__(self) -> str:
        return self.label or " (x) ".join(map(repr, self.sites))

    def actions(self, device: Device) -> tuple[Action, Action]:
        """X -> sum_a N_a X N_a^dagger, and its transpose Y -> sum_a N_a^T Y conj(N_a)."""
        return (
            _action([site.kraus for site in self.sites], device),
            _action([site.kraus.mT for site in self.sites], device),
        )

    def unaware(self) -> np.ndarray:
        """Kraus operators that take the output back to qubits, with |0> for any further level."""
        sites = []
        for _, outputs, inputs in (site.shape for site in self.sites):
            resets = np.eye(inputs)[0, :, None] * np.eye(outputs)[inputs:, None]
            sites.append(Channel([np.eye(inputs, outputs), *resets]))
        return Memory(sites).kraus

    def to_record(self) -> dict[str, Any]:
        return {"sites": self.sites, "label": self.label}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        sites = fields.each("sites", Fields.part, Channel)
        fields.require(len(sites) > 0, "there are no sites")
        return cls(sites, fields.text("label"))


def _action(sites: list[np.ndarray], device: Device) -> Action:
    _, outputs, inputs = zip(*(kraus.shape for kraus in sites), strict=True)
    if max(*inputs, *outputs) > WIDE:
        operators = [device.put(operator) for operator in sites[0]]
        return lambda stack: sum(operator @ stack @ dagger(operator) for operator in operators)
    maps = [np.einsum("kab,kcd->bdac", x, x.conj()).reshape(x.shape[2] ** 2, -1) for x in sites]
    maps, k = [device.put(matrix) for matrix in maps], len(sites)
    paired = (*(axis for site in range(1, k + 1) for axis in (site, site + k)), 0)
    apart = (0, *range(1, 2 * k, 2), *range(2, 2 * k + 1, 2))

    def act(stack: Array) -> Array:
        # Each site's row and column come first in their turn, and its product puts them last.
        xp = namespace(stack)
        x = xp.permute_dims(stack.reshape((-1, *inputs, *inputs)), paired)
        for matrix in maps:
            x = x.reshape((matrix.shape[0], -1)).mT @ matrix
        x = xp.permute_dims(x.reshape((-1, *np.repeat(outputs, 2).tolist())), apart)
        return x.reshape((*stack.shape[:-2], math.prod(outputs), -1))

    return act


def as_memory(noise: NoiseLike | None, k: int) -> Memory | None:
    """The checked noise on k qubits."""
    if noise is None:
        return None
    k = checks.integer("k", k, 1, MAX_OUTPUT.bit_length() - 1)
    several = isinstance(noise, list | tuple)
    given: Any = noise if several else [noise]
    sites = [named(item) if isinstance(item, str) else item for item in given]
    for site in sites:
        checks.instance(
            "noise", site, Channel, "a Channel, a name such as 'damping:0.05', or a list"
        )
    label, inputs = ", ".join(map(str, given)), [site.shape[2] for site in sites]
    if not several and inputs == [2]:
        sites, label = sites * k, f"{label} on each qubit"
    elif inputs != ([2] * k if several else [2**k]):
        raise ValueError(
            f"noise was {label or noise}; it must be a channel on one qubit or on all k = {k}, "
            f"or a list of {k} channels on one qubit"
        )
    memory = noise if isinstance(noise, Memory) and inputs != [2] else Memory(sites, label)
    if any(site.shape[1] < site.shape[2] for site in memory.sites):
        raise ValueError(f"noise was {label}; its output must be no smaller than its input")
    wide = len(memory.sites) > 1 and any(site.shape[1] > WIDE for site in memory.sites)
    if wide or memory.shape[1] > MAX_OUTPUT:
        raise checks.TooLargeError(
            f"the noise's output has dimension {memory.shape[1]:,}; the limit is {MAX_OUTPUT:,}, "
            f"and {WIDE} for each qubit"
        )
    return memory
