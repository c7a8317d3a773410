"""Saved results: an .npz of plain arrays, and a JSON manifest that says how they fit together.

The manifest uses the names of the classes below and of their fields. Changing one changes the
format, which takes a new `FORMAT` and a migration in `load`.
"""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from ketmix.certificates.certificate import Certificate, Dual
from ketmix.certificates.narrowest import Narrowest, Smallest
from ketmix.compression.architecture import Architecture
from ketmix.compression.encoder import SpanEncoder
from ketmix.compression.result import Compression, HeldOut, Stop
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Ensemble
from ketmix.core.version import __version__
from ketmix.estimation.counts import Counts
from ketmix.estimation.fit import Fit
from ketmix.estimation.posterior import Posterior
from ketmix.estimation.sampler import Diagnostics
from ketmix.estimation.study import Study
from ketmix.io.files import PathLike, read_arrays, reading
from ketmix.io.writing import replacing
from ketmix.sources.exact import Haar, Mixture, NearReference, Phase

FORMAT = 1
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Ensemble, Haar, NearReference, Phase, Mixture, Channel, SpanEncoder),
        *(Compression, Architecture, HeldOut, Narrowest, Smallest, Certificate, Dual),
        *(Counts, Posterior, Fit, Diagnostics, Study),
    )
}


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Stop):
        return {"stop": value.name}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if _TYPES.get(kind := type(value).__name__) is not type(value):
        raise ValueError(
            f"a {kind} cannot be saved; results, sources, channels and counts can, and "
            "circuits export with .qasm()"
        )
    names = ["kraus"] if kind == "Channel" else [field.name for field in dataclasses.fields(value)]
    return {"type": kind, "fields": {name: _encode(getattr(value, name), arrays) for name in names}}


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "stop" in node:
        return Stop[node["stop"]]
    fields = {name: _decode(item, arrays) for name, item in node["fields"].items()}
    value = _TYPES[node["type"]](**fields)
    if isinstance(value, Ensemble):
        # The constructor checked them, but normalising again may change their last digits.
        for name, array in fields.items():
            if np.allclose(array, getattr(value, name), rtol=0, atol=1e-12):
                setattr(value, name, array)
    if isinstance(value, Certificate):
        value.verify()
    return value


def save(result: Any, path: PathLike) -> None:
    """Write a result, source, channel or counts to `path`, whole or not at all."""
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, "ketmix": __version__, "content": _encode(result, arrays)}
    with replacing(path) as file:
        np.savez(file, manifest=np.array(json.dumps(manifest)), **arrays)


def load(path: PathLike) -> Any:
    """What `save` wrote. A certificate is verified as it is read."""
    arrays = read_arrays(path)
    with reading(path):
        if "manifest" not in arrays:
            raise ValueError("this is not a result that ketmix saved")
        try:
            manifest = json.loads(str(arrays["manifest"]))
            if manifest["format"] != FORMAT:
                raise ValueError(
                    f"this has format {manifest['format']}, and ketmix {__version__} reads "
                    f"format {FORMAT}; upgrade ketmix"
                )
            return _decode(manifest["content"], arrays)
        except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            raise ValueError(f"the saved result is damaged: {error!r}") from error


def digest(value: Any) -> str:
    """A hash of everything that `save` would write of `value`."""
    arrays: dict[str, Any] = {}
    total = hashlib.sha256(json.dumps(_encode(value, arrays)).encode())
    for array in arrays.values():
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()
