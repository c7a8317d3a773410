"""The compression paper's method: unitaries exp(iH), trained by Adam on mini-batches."""

import math
from dataclasses import dataclass, field

import numpy as np

from ketmix.compression import objective
from ketmix.compression.architecture import Architecture
from ketmix.core import checks
from ketmix.core.arrays import Array, Device, namespace, to_numpy
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress
from ketmix.core.ensemble import Ensemble, Source, SourceLike, Term, as_source
from ketmix.core.linalg import dagger, pack, unpack
from ketmix.core.threads import serial_blas

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
"""Adam's customary defaults (Kingma and Ba, arXiv:1412.6980)."""
RATE_1, RATE_2 = 0.1, 0.001
"""1 - beta, written out because the subtraction would round differently."""
START_SPREAD = 0.1
"""The root mean square of a starting H's eigenvalues: a choice that starts near the identity."""
SERIAL_WIDTH = 128
"""Up to this size of unitary BLAS gets one thread, since the products are too small to share."""


@dataclass(frozen=True)
class Training:
    """The protocol of Section 4.1 of the compression paper, as a method for `compress`.

    An exact source has no batches, and takes one step an epoch. `runs` train side by side from
    different starts and shuffles, and the best is kept. The learning curves follow `monitor`, such
    as a test set, or else the source.

    The encoder and decoder are exp(iH), for Hermitian H on n + n_B and on k + n_E qubits. With g
    the gradient of a batch's fidelity, step t of Adam is, entry by entry,

        m <- beta_1 m + (1 - beta_1) g,    v <- beta_2 v + (1 - beta_2) g^2,
        H <- H + learning_rate * m / (1 - beta_1^t) / (sqrt(v / (1 - beta_2^t)) + epsilon).

    >>> method = km.Training(epochs=5, runs=2)
    >>> km.compress(km.sources.haar(2), 1, method=method, rng=0).curves.shape
    (2, 5)
    """

    epochs: int = 500
    batch_size: int = 64
    learning_rate: float = 1e-3
    runs: int = 1
    monitor: SourceLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in "epochs", "batch_size", "runs":
            checks.integer(name, getattr(self, name), 1)
        checks.number("learning_rate", self.learning_rate)


class Exponential:
    """The Kraus operators of exp(iH) with its ancillas in |0>, and the chain rule back to H.

    With H = W diag(h) W^dagger, d exp(iH) = W (L * (W^dagger dH W)) W^dagger entry by entry, where
    L_ab = (exp(i h_a) - exp(i h_b)) / (h_a - h_b): the Daleckii-Krein formula.
    """

    def __init__(self, packed: Array, inputs: int, outputs: int) -> None:
        xp = self._xp = namespace(packed)
        self._values, self._vectors = xp.linalg.eigh(unpack(packed))
        self._right = dagger(self._vectors[:, :: self._values.shape[-1] // inputs])
        columns = (self._vectors * xp.exp(1j * self._values)[:, None]) @ self._right
        split = columns.reshape((packed.shape[0], outputs, -1, inputs))
        self._kraus = xp.permute_dims(split, (0, 2, 1, 3))
        self.isometry = self._kraus.reshape(columns.shape)

    def pull_back(self, gradient: Array) -> Array:
        xp, vectors = self._xp, self._vectors
        columns = xp.permute_dims(gradient.reshape(self._kraus.shape), (0, 2, 1, 3))
        rotated = (dagger(vectors) @ columns.reshape(gradient.shape)) @ dagger(self._right)
        # The divided differences of exp(i x), in a form that holds at equal eigenvalues.
        phases = xp.exp(-0.5j * self._values)
        gaps = xp.abs(self._values[:, :, None] - self._values[:, None]) / 2 + 1e-100
        slopes = (-1j * phases[:, :, None]) * phases[:, None] * (xp.sin(gaps) / gaps)
        result = vectors @ (rotated * slopes) @ dagger(vectors)
        return pack(result + dagger(result))


def train(
    source: Source,
    architecture: Architecture,
    method: Training,
    rng: np.random.Generator,
    device: Device,
    progress: Progress,
) -> tuple[Channel, Channel, np.ndarray, int]:
    """The best run's encoder and decoder, every run's learning curve, and the steps."""
    d, m, xp = 2**architecture.n, 2**architecture.k, device.xp
    blocks, decoders = ((architecture.encoder_operators, m),), architecture.decoder_operators
    widths = [m * architecture.encoder_operators, d * decoders]
    device.require(f"training {architecture}", 200 * method.runs * sum(w**2 for w in widths))
    monitor = source if method.monitor is None else as_source("monitor", method.monitor)
    if monitor.dim != d:
        raise ValueError(f"monitor has dimension {monitor.dim}; it must be the source's, {d}")
    whole, watched = (
        objective.gradients(s.terms, blocks, decoders, device, complex) for s in (source, monitor)
    )
    count = len(source) if isinstance(source, Ensemble) else 0
    if isinstance(source, Ensemble):
        weights, factors = device.put(source.weights * count), device.put(source.factors)

    packed = [
        device.put(rng.normal(size=(method.runs, w * w)) * START_SPREAD / w**0.5) for w in widths
    ]
    first, second = ([xp.zeros_like(h) for h in packed] for _ in range(2))

    def unitaries() -> list[Exponential]:
        return [Exponential(packed[0], d, m), Exponential(packed[1], m, d)]

    def infidelities(gradients: objective.Gradients) -> Array:
        encoder, decoder = (unitary.isometry for unitary in pair)
        return 1 - xp.sum(xp.real(xp.conj(decoder) * gradients(encoder, decoder)[1]), axis=(1, 2))

    curves, steps = [], 0
    with serial_blas(max(widths) <= SERIAL_WIDTH):
        pair = unitaries()
        for epoch in range(method.epochs):
            order = device.put(np.array([rng.permutation(count) for _ in range(method.runs)]))
            for start in range(0, max(count, 1), method.batch_size):
                isometries = [unitary.isometry for unitary in pair]
                if count:
                    rows = order[:, start : start + method.batch_size]
                    batch = Term(weights[rows] / rows.shape[1], factors[rows])
                    gradients = objective.state_gradients([batch], blocks, *isometries)
                else:
                    gradients = whole(*isometries)
                steps += 1
                for i, unitary in enumerate(pair):
                    slope = unitary.pull_back(gradients[i])
                    first[i] += RATE_1 * (slope - first[i])
                    second[i] += RATE_2 * (slope**2 - second[i])
                    spread = xp.sqrt(second[i]) / math.sqrt(1 - BETA_2**steps) + EPSILON
                    packed[i] += method.learning_rate / (1 - BETA_1**steps) * first[i] / spread
                pair = unitaries()
            curves.append(infidelities(watched))
            if progress:
                progress(f"epoch {epoch + 1} of {method.epochs}")
        best = int(xp.argmin(infidelities(whole)))
    encoder, decoder = (to_numpy(unitary.isometry[best]) for unitary in pair)
    history = to_numpy(xp.stack(curves, axis=1))
    return Channel(encoder.reshape(-1, m, d)), Channel(decoder.reshape(-1, d, m)), history, steps
