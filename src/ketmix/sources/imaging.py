"""Images as quantum states, by Appendix I of the compression paper."""

import gzip
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble

HEAD_ENERGY = 0.9
"""The weight of the first 2^k amplitudes, as in that appendix."""
IMAGES_AT_ONCE = 256
"""Bounds the memory of the Fourier transforms, and changes no result."""
FFT_ROUNDING = 1e-12
"""Amplitudes below this share of an image's total brightness are rounding, and count as zero."""
IDX_IMAGES = 0x803
"""How an IDX file of unsigned bytes (08) with three axes (03) starts."""
MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_FILES = {
    "train": ("train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"),
    "test": ("t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
}


def images(images: ArrayLike, n: int, k: int) -> Ensemble:
    """(N, height, width) images as `n`-qubit kets that compress well to `k` qubits.

    The amplitudes are the 2^n lowest spatial frequencies, scaled so that the first 2^k hold 90%
    of the weight. Where either part is empty, the other holds all of it.

    >>> km.sources.images(np.random.default_rng(0).random((5, 8, 8)), n=3, k=1)
    5 kets of dimension 8
    """
    pixels = checks.finite_array("images", images, float)
    if pixels.ndim != 3 or pixels[0:1].size < 4:
        raise ValueError(f"images has shape {pixels.shape}; it must be (N, height, width)")
    height, width = pixels.shape[1:]
    n = checks.integer("n", n, 2, (height * width).bit_length() - 1)
    m = 2 ** checks.integer("k", k, 1, n - 1)
    rows, columns = np.indices((height, width)).reshape(2, -1) - [[height // 2], [width // 2]]
    lowest = np.argsort(rows**2 + columns**2, kind="stable")[: 2**n]
    kets = np.concatenate(
        [
            np.fft.fft2(pixels[start : start + IMAGES_AT_ONCE])[:, rows[lowest], columns[lowest]]
            for start in range(0, len(pixels), IMAGES_AT_ONCE)
        ]
    )
    noise = FFT_ROUNDING * abs(pixels).sum(axis=(1, 2))[:, None]
    for part, energy in (kets[:, :m], HEAD_ENERGY), (kets[:, m:], 1 - HEAD_ENERGY):
        norms = np.linalg.norm(part, axis=1, keepdims=True)
        part *= np.sqrt(energy) / np.where(norms > noise, norms, np.inf)
    norms = np.linalg.norm(kets, axis=1, keepdims=True)
    if not norms.all():
        raise ValueError(f"images[{norms.argmin()}] is blank at low frequencies: it has no state")
    return Ensemble.unchecked(kets / norms)


def mnist(path: str | Path | None = None, split: str = "train") -> np.ndarray:
    """MNIST images, (N, 28, 28), by LeCun, Cortes and Burges (CC BY-SA 3.0).

    `path` is an IDX file, gzipped or not, or an .npz with an array "images". Without one, `split`
    ("train" or "test") is downloaded to the user's cache and checked against its checksum.

    >>> np.savez("local.npz", images=np.ones((2, 28, 28)))
    >>> km.sources.mnist("local.npz").shape
    (2, 28, 28)
    """
    if path is None:
        import pooch

        name, checksum = MNIST_FILES[checks.choice("split", split, MNIST_FILES)]
        try:
            path = pooch.retrieve(MNIST_URL + name, checksum, name, pooch.os_cache("ketmix"))
        except OSError as error:
            raise ValueError(
                f"MNIST could not be downloaded from {MNIST_URL}; give a local copy of {name}"
            ) from error
    path = Path(path)
    try:
        if path.suffix == ".npz":
            with np.load(path) as archive:
                return archive["images"]
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = np.frombuffer(data, ">u4", 4)
        if magic != IDX_IMAGES:
            raise ValueError("it does not start as an IDX image file does")
        return np.frombuffer(data, np.uint8, offset=16).reshape(shape)
    except (ValueError, KeyError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} holds no images: {error}") from error
