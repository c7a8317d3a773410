"""A source as the solver sees it: in the eigenbasis of its average state's support."""

from dataclasses import dataclass

import numpy as np

from ketmix.compression.memory import Memory
from ketmix.compression.targets import Targeted, wanted
from ketmix.core import checks
from ketmix.core.ensemble import Source, Term
from ketmix.core.linalg import complete, eigh_descending, gram, support


@dataclass(frozen=True, eq=False)
class Problem:
    """`basis` is (d, s) with eigenvalues `spectrum`, largest first; `terms` are written in it.

    Nothing is lost by staying in the span. The fidelity is convex in the decoder, so whatever
    part of a decoder leaks out of the span, some isometry inside it does at least as well.
    With targets the span holds those too, and `targets` is the spectrum of their average state.
    """

    basis: np.ndarray
    spectrum: np.ndarray
    terms: list[Term]
    latent: int
    noise: Memory | None = None
    targets: np.ndarray | None = None

    @property
    def received(self) -> int:
        """The dimension of the decoder's input."""
        return self.noise.shape[1] if self.noise else self.latent

    @property
    def plain(self) -> bool:
        """Whether this is the compression paper's problem, with neither noise nor targets."""
        return self.noise is None and self.targets is None

    @property
    def span(self) -> int:
        return self.basis.shape[1]

    @property
    def rank(self) -> int:
        """The dimension that the states span, which `span` exceeds where that is below `latent`."""
        return int(support(self.spectrum).sum())

    @property
    def rows(self) -> int:
        """How many vectors describe the source."""
        return sum(term.before.shape[0] * term.before.shape[1] for term in self.terms)

    @property
    def bound(self) -> float:
        """The spectral bound at this problem's own latent dimension."""
        return self.spectral_bound(self.latent)

    def spectral_bound(self, m: int) -> float:
        """s_m = 1 - sum_(i > m) lambda_i, over the average state's eigenvalues, largest first.

        No round trip through dimension m has a higher fidelity (Theorem H.2 of the compression
        paper). It holds for any m, whichever the problem was posed with. Noise cannot help. With
        targets it holds for their average state: see docs/methods.md.

        >>> round(pose(km.sources.haar(3), 2).spectral_bound(4), 9)
        0.5
        """
        return float(1 - (self.spectrum if self.targets is None else self.targets)[m:].sum())


def pose(source: Source, latent: int, noise: Memory | None = None) -> Problem:
    """Compression of `source` through dimension `latent`."""
    root, targets = source.root, None
    if isinstance(source, Targeted):
        outputs = wanted(source).root
        root, targets = np.vstack([root, outputs]) / 2**0.5, np.linalg.svdvals(outputs) ** 2
    count, d = root.shape
    size = 16 * d * (3 * count + 4 * min(count, d) + 4 * latent)
    checks.memory(f"compressing {source!r}", size)
    if count < d:
        basis, singular, _ = np.linalg.svd(root.T, full_matrices=False)
        spectrum = singular**2
    else:
        spectrum, basis = eigh_descending(gram(root))
    span = max(int(support(spectrum).sum()), min(noise.shape[1] if noise else latent, d))
    basis = complete(np.ascontiguousarray(basis[:, :span]), span)
    spectrum = np.concatenate([spectrum.clip(0), np.zeros(span)])[:span]
    return Problem(basis, spectrum, project(source.terms, basis), latent, noise, targets)


def project(terms: list[Term], basis: np.ndarray) -> list[Term]:
    """The terms in the coordinates of (d, s) `basis`."""

    def coordinates(factors: np.ndarray | None) -> np.ndarray | None:
        if factors is None:
            return None
        return (factors.reshape(-1, len(basis)) @ basis.conj()).reshape(*factors.shape[:2], -1)

    return [Term(t.weights, coordinates(t.before), coordinates(t.after)) for t in terms]
