"""An encoder that is solved inside the span of the states and kept factored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketmix.compression.memory import MAX_OUTPUT
from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.fields import Fields, is_isometry
from ketmix.core.linalg import Complement


@dataclass(eq=False, repr=False)
class SpanEncoder(Channel, kind="factored encoder"):
    """`blocks` of Kraus operators (count, height, s) acting on coordinates in `basis` (d, s).

    No state of the source lies outside the span, yet new states will. That part is reset to the
    first latent states, which are the likeliest to decode well, as far as `operators`, the most
    Kraus operators that the architecture has, allows.
    """

    basis: np.ndarray
    blocks: tuple[np.ndarray, ...]
    latent: int
    operators: int

    @property
    def _outside(self) -> tuple[int, int]:
        """How many operators serve the outside of the span, and how many dimensions they take."""
        d, s = self.basis.shape
        count = min(self.operators - sum(len(block) for block in self.blocks), d - s)
        return count, min(count * self.latent, d - s)

    @property
    def shape(self) -> tuple[int, int, int]:
        count = sum(len(block) for block in self.blocks) + self._outside[0]
        return count, self.latent, len(self.basis)

    @cached_property
    def kraus(self) -> np.ndarray:
        count, m, d = self.shape
        checks.memory(f"{count} Kraus operators of size {m} x {d}", 48 * count * m * d)
        return np.ascontiguousarray(self._padded(self.amplitudes(np.eye(d))).transpose(1, 2, 0))

    @property
    def on_span(self) -> np.ndarray:
        """The blocks as Kraus operators of full height, (count, m, s)."""
        return self._padded(self._inside(np.eye(self.basis.shape[1]))).transpose(1, 2, 0)

    def _padded(self, blocks: list[np.ndarray]) -> np.ndarray:
        pads = [((0, 0), (0, 0), (0, self.latent - block.shape[2])) for block in blocks]
        return np.concatenate([np.pad(b, pad) for b, pad in zip(blocks, pads, strict=True)], axis=1)

    def _inside(self, coordinates: np.ndarray) -> list[np.ndarray]:
        return [
            (coordinates @ block.reshape(-1, block.shape[2]).T).reshape(-1, *block.shape[:2])
            for block in self.blocks
        ]

    @cached_property
    def _beside_span(self) -> Complement:
        return Complement(self.basis)

    @cached_property
    def _beside_range(self) -> Complement:
        """What the blocks leave unused, with the rows ordered from the last latent state."""
        images = self._padded(self._inside(np.eye(self.basis.shape[1])))
        return Complement(images.mT.reshape(len(images), -1)[:, ::-1].T)

    def amplitudes(self, vectors: np.ndarray) -> list[np.ndarray]:
        d, s = self.basis.shape
        blocks = self._inside(vectors @ self.basis.conj())
        if s == d:
            return blocks
        outside = self._beside_span.coordinates(vectors)
        count, taken = self._outside
        if taken < d - s:
            merged = self._padded(blocks)
            spare = merged[0].size - s - (d - s - taken)
            rest = self._beside_range.vectors(np.pad(outside[:, taken:], ((0, 0), (spare, 0))))
            blocks = [merged + rest[:, ::-1].reshape(len(vectors), self.latent, -1).mT]
        if count:
            filled = np.pad(outside[:, :taken], ((0, 0), (0, -taken % count)))
            blocks.append(filled.reshape(len(vectors), -1, count).mT)
        return blocks

    def to_record(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "blocks": self.blocks,
            "latent_dim": self.latent,
            "most_operators": self.operators,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        basis = fields.array("basis", [None, None])
        d, s = basis.shape
        blocks = fields.each("blocks", Fields.array, [None, None, s])
        stack = np.vstack([block.reshape(-1, s) for block in blocks])
        fields.require(is_isometry(basis), "the basis is not orthonormal")
        fields.require(is_isometry(stack), "the blocks are not trace preserving")
        latent = fields.integer(
            "latent_dim", max(block.shape[1] for block in blocks), max(d, MAX_OUTPUT)
        )
        fewest = max(sum(map(len, blocks)), -(-d // latent))
        return cls(basis, blocks, latent, fields.integer("most_operators", fewest))
