"""What qiskit-experiments' `ExperimentEncoder` writes. Nothing that it names is imported or run."""

import base64
import io
import tokenize
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ketmix.core import checks

_MAX_ARRAY_BYTES = 2**20


def class_name(node: Any) -> str | None:
    """The class of an encoded object, or None for anything else.

    A class from outside qiskit-experiments has its module in front, so it passes for none inside.
    """
    match node:
        case {"__value__": {"class": {"__value__": {"name": str(name), "module": str(module)}}}}:
            return name if module.split(".")[0] == "qiskit_experiments" else f"{module}.{name}"
    return None


def settings(node: Any) -> Any:
    """An encoded object's contents, from inside any configuration object that holds them."""
    while isinstance(node, Mapping) and "__value__" in node:
        node = node["__value__"]["settings"]
    return node


def matrix(node: Any) -> np.ndarray:
    """From an encoded array or `DensityMatrix`, or from plain lists."""
    match node:
        case {"__type__": "qiskit.quantum_info", "__value__": {"class": "DensityMatrix"}}:
            return matrix(settings(node)["data"])
        case {"__type__": "ndarray", "__value__": {"__value__": packed}}:
            node = _unpacked(packed["encoded"], packed["compressed"])
    return checks.finite_array("a matrix of the measurement basis", node)


def _unpacked(text: str, compressed: bool) -> np.ndarray:
    try:
        content = base64.b64decode(text)
        if compressed:
            content = zlib.decompressobj().decompress(content, _MAX_ARRAY_BYTES)
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, tokenize.TokenError, zlib.error) as error:
        raise ValueError(
            "a matrix of the measurement basis is damaged, or is no plain array of numbers; "
            "save the experiment again"
        ) from error


def containers(document: Any, opaque: str | None = None) -> Iterator[Any]:
    """Every mapping and list at any depth, except inside objects of the class `opaque`."""
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Mapping | list):
            yield node
            if opaque is None or class_name(node) != opaque:
                children = node.values() if isinstance(node, Mapping) else node
                waiting.extend(child for child in children if isinstance(child, dict | list))
