"""Saved files: an .npz of plain arrays, and a JSON manifest of the records that they belong to."""

import hashlib
import json
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.fields import Fields
from ketmix.core.printing import Printable
from ketmix.core.records import KINDS, NewerError, Record, rebuilt, recorded
from ketmix.core.version import __version__
from ketmix.io import format1
from ketmix.io.files import PathLike, read_arrays, reading
from ketmix.io.suffixes import check_suffix
from ketmix.io.writing import replacing

FORMAT = 2
"""The layout of the manifest. A record that changes takes a new version of its own, not of this."""
SUFFIXES = (".npz",)
_MALFORMED = (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Saved:
    """A file's `content`, the summary `reported` of it, and the `release` that wrote it."""

    content: Any
    reported: Any
    release: str
    format: int


def save(content: Any, path: PathLike, reported: Printable | None = None) -> None:
    """Write `content`, and what was reported of it, whole or not at all."""
    check_suffix(path, SUFFIXES)
    arrays: dict[str, Any] = {}
    manifest = {
        "format": FORMAT,
        "ketmix": __version__,
        "content": _encode(recorded(content), arrays),
        "reported": _encode(recorded(reported), arrays),
    }
    with replacing(path) as file:
        np.savez(file, manifest=np.array(json.dumps(manifest)), **arrays)


def load(path: PathLike) -> Any:
    """What `save` wrote, in this release or an earlier one.

    Contents that are impossible are refused, and a certificate is verified.

    The type is that of what was saved, so only the file can tell it.

    >>> km.save(km.sources.haar(2), "source.npz")
    >>> km.load("source.npz")
    haar(2)
    """
    return read(path).content


def read(path: PathLike) -> Saved:
    """All that a saved file holds."""
    arrays = read_arrays(path)
    with reading(path):
        if "manifest" not in arrays:
            raise ValueError("this is not a result that ketmix saved")
        try:
            with np.errstate(all="ignore"):
                manifest = Fields("manifest", rebuilt(_records(arrays["manifest"], arrays)))
            return Saved(
                manifest.values["content"],
                manifest.optional("reported", manifest.part, KINDS["summary"].owner),
                manifest.text("ketmix"),
                manifest.integer("format"),
            )
        except NewerError as error:
            raise ValueError(
                f"{error}, which ketmix {__version__} does not know; upgrade ketmix"
            ) from error
        except checks.TooLargeError:
            raise
        except (ValueError, *_MALFORMED) as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(
                f"the saved result is damaged: {cause}; restore a copy or compute it again"
            ) from error


def holds_result(path: PathLike) -> bool:
    """Whether ketmix saved results here, and not data such as counts. Only the manifest is read."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("manifest.npy") as member:
            text = np.lib.format.read_array(member, allow_pickle=False)
        content = _records(text, defaultdict(list))["content"]
        records = content if isinstance(content, list) else [content]
        return all(issubclass(KINDS[record.kind].owner, Printable) for record in records)
    except (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, *_MALFORMED):
        return False


def digest(value: Any) -> str:
    """A hash of the records of `value`, and so of all that `load` would give back."""
    arrays: dict[str, Any] = {}
    total = hashlib.sha256(json.dumps(_encode(recorded(value), arrays)).encode())
    for array in arrays.values():
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def _records(text: np.ndarray, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest of any format so far, with its content and its summary as records."""
    manifest = json.loads(str(text))
    if (number := checks.integer("the format", manifest["format"], 1)) > FORMAT:
        raise NewerError(f"this has format {number}")
    if number == 1:
        trees = {"content": format1.convert(manifest["content"], arrays), "reported": None}
    else:
        trees = {name: _decode(manifest[name], arrays) for name in ("content", "reported")}
    return manifest | trees


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Records as JSON, with their arrays moved to `arrays`."""
    if isinstance(value, Record):
        fields = {name: _encode(item, arrays) for name, item in value.fields.items()}
        return {"kind": value.kind, "version": value.version, "fields": fields}
    if isinstance(value, dict):
        return {"mapping": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    return value


def _decode(node: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "mapping" in node:
        return {name: _decode(item, arrays) for name, item in node["mapping"].items()}
    fields = {name: _decode(item, arrays) for name, item in node["fields"].items()}
    return Record(node["kind"], checks.integer("a version", node["version"], 1), fields)
