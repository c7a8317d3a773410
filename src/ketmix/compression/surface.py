"""The landscape that the solver descends."""

import numpy as np

from ketmix.compression.objective import Gradients
from ketmix.core.arrays import Array, Device, as_complex, as_real, namespace, to_numpy
from ketmix.core.linalg import Orthonormalizer


class Surface:
    """1 - F as a function of unconstrained matrices, whose columns it orthonormalises.

    A point is (batch, size): the real and imaginary parts of the encoder's matrix and then the
    decoder's, without the side that is `fixed`.
    """

    def __init__(
        self,
        gradients: Gradients,
        encoder: np.ndarray,
        decoder: np.ndarray,
        fixed: str,
        device: Device,
        dtype: type,
    ) -> None:
        self.gradients, self.device, self.dtype = gradients, device, dtype
        self.given = [encoder, decoder]
        self.held = [device.put(x[None].astype(dtype)) for x in self.given]
        self.free = [i for i, name in enumerate(("encoder", "decoder")) if name != fixed]
        self.orthonormalizers = [Orthonormalizer(x.shape[-1], x) for x in self.held]

    def point(self, pair: list[np.ndarray], scales: list[np.ndarray]) -> Array:
        parts = [(pair[i] * scales[i]).reshape(len(pair[i]), -1) for i in self.free]
        return as_real(self.device.put(np.concatenate(parts, axis=1, dtype=self.dtype)))

    def _matrices(self, point: Array) -> dict[int, Array]:
        entries, matrices = as_complex(point), {}
        for i in self.free:
            shape, size = self.given[i].shape, self.given[i].size
            matrices[i], entries = entries[:, :size].reshape((-1, *shape)), entries[:, size:]
        return matrices

    def isometries(self, point: Array) -> list[np.ndarray]:
        """The first point's pair, exactly isometric in double precision."""
        pair = list(self.given)
        for i, matrices in self._matrices(to_numpy(point).astype(float)).items():
            pair[i] = Orthonormalizer(matrices.shape[-1], matrices)(matrices[0])[0]
        return pair

    def __call__(self, point: Array) -> tuple[Array, Array]:
        xp, batch = namespace(point), point.shape[0]
        pair, pull_backs = list(self.held), {}
        for i, matrix in self._matrices(point).items():
            pair[i], pull_backs[i] = self.orthonormalizers[i](matrix)
        if len(self.free) == 1:
            pair = [xp.broadcast_to(x, (batch, *x.shape[1:])) for x in pair]
        gradients = self.gradients(*pair)
        fidelity = xp.vecdot(pair[1].reshape((batch, -1)), gradients[1].reshape((batch, -1)))
        slopes = [pull(gradients[i]).reshape((batch, -1)) for i, pull in pull_backs.items()]
        return 1 - xp.real(fidelity), as_real(xp.concat(slopes, axis=1)) * -2
