"""The (n, k, n_B, n_E) architectures of Definition 3.1 of the compression paper."""

from dataclasses import dataclass
from typing import Any, Self

from ketmix.core import checks
from ketmix.core.fields import Fields
from ketmix.core.records import Recordable

NAMED = {
    "conventional": lambda n, k: (max(k - n, 0), max(n - k, 0)),
    "isometric": lambda n, k: (k, max(n - k, 0)),
    "goldilocks": lambda n, k: (k, n),
    "zeta-qvae": lambda n, k: (n + 2 * k, 2 * n + k),
}
"""Table 1 of the compression paper: the encoder's and decoder's ancillas under each name."""

MAX_ANCILLAS = 100
"""A guard against absurd input, far above any count that can help."""


@dataclass(frozen=True)
class Architecture(Recordable, kind="architecture"):
    """n qubits go through k, with n_B `encoder_ancillas` and n_E `decoder_ancillas`.

    The encoder has at most 2^(n + n_B - k) Kraus operators, and the decoder 2^(k + n_E - n).

    >>> shape = Architecture(3, 1, 1, 3)
    >>> shape.encoder_operators, shape.decoder_operators
    (8, 2)
    """

    n: int
    k: int
    encoder_ancillas: int
    decoder_ancillas: int

    def __str__(self) -> str:
        return f"({self.n}, {self.k}, {self.encoder_ancillas}, {self.decoder_ancillas})"

    @property
    def encoder_operators(self) -> int:
        """The most Kraus operators that the encoder can have."""
        return 2 ** (self.n + self.encoder_ancillas - self.k)

    @property
    def decoder_operators(self) -> int:
        return 2 ** (self.k + self.decoder_ancillas - self.n)

    def decoder_operators_for(self, received: int) -> int:
        """The same for an input of this dimension, whose further levels count as ancillas."""
        return self.decoder_operators * -(-received // 2**self.k)

    def to_record(self) -> dict[str, Any]:
        return {
            "qubits": self.n,
            "latent_qubits": self.k,
            "encoder_ancillas": self.encoder_ancillas,
            "decoder_ancillas": self.decoder_ancillas,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        n = fields.integer("qubits", 1, MAX_ANCILLAS)
        k = fields.integer("latent_qubits", 1, MAX_ANCILLAS)
        return cls(
            n,
            k,
            fields.integer("encoder_ancillas", max(k - n, 0), MAX_ANCILLAS),
            fields.integer("decoder_ancillas", max(n - k, 0), MAX_ANCILLAS),
        )


def choose(
    dim: int,
    k: int,
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    name: str | None = None,
    spare: float = -1,
) -> Architecture:
    """The checked architecture for a user's arguments, in which k may be up to n + `spare`."""
    n, k = checks.qubits("source", dim), checks.integer("k", k, 1)
    if k > n + spare:
        rule = "less than" if spare < 0 else "at most"
        raise ValueError(
            f"k was {k} and the states have n = {n} qubits; k must be {rule} n, "
            "unless there is noise"
        )
    if name is not None and (encoder_ancillas, decoder_ancillas) != (None, None):
        raise ValueError(f"architecture {name!r} fixes the ancillas; give the name or the counts")
    encoder, decoder = NAMED[checks.choice("architecture", name or "goldilocks", NAMED)](n, k)
    if encoder_ancillas is not None:
        encoder = checks.integer("encoder_ancillas", encoder_ancillas, 0, MAX_ANCILLAS)
    if decoder_ancillas is not None:
        decoder = checks.integer("decoder_ancillas", decoder_ancillas, 0, MAX_ANCILLAS)
    if decoder < n - k:
        raise ValueError(
            f"decoder_ancillas was {decoder}; it must be at least n - k = {n - k}, "
            f"since the decoder has to turn {k} qubits into {n}"
        )
    if encoder < k - n:
        raise ValueError(
            f"encoder_ancillas was {encoder}; it must be at least k - n = {k - n}, "
            f"since the encoder has to turn {n} qubits into {k}"
        )
    return Architecture(n, k, encoder, decoder)
