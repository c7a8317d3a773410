"""Open files to read, with errors that name them."""

import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ketmix.core import checks

type PathLike = str | os.PathLike[str]
ARRAY_SUFFIXES = (".npy", ".npz")
_FOREIGN = {
    ".mat": "a MATLAB file",
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], "an HDF5 file"),
    **dict.fromkeys([".pkl", ".pickle"], "a pickle"),
    **dict.fromkeys([".zip", ".gz", ".bz2", ".xz", ".7z"], "a compressed archive"),
}
_EXPORT = "save the data in it as CSV, xlsx or a NumPy array"


class FileError(ValueError):
    """A file cannot be understood. The message starts with its name."""


@contextmanager
def reading(path: PathLike, line: int | None = None) -> Iterator[None]:
    """Put the file's name, and the line, in front of any `ValueError`."""
    try:
        yield
    except FileError:
        raise
    except checks.TooLargeError as error:
        raise checks.TooLargeError(f"{path}: {error}") from error
    except ValueError as error:
        raise FileError(f"{path}{f', line {line}' if line else ''}: {error}") from error


def existing(path: PathLike) -> Path:
    checks.instance("path", path, str | os.PathLike, "a file's name")
    if not Path(path).is_file():
        raise FileError(f"{path}: there is no such file")
    return Path(path)


def read_text(path: PathLike) -> str:
    if kind := _FOREIGN.get(existing(path).suffix.lower()):
        raise FileError(f"{path}: this is {kind}, which ketmix does not read; {_EXPORT}")
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        # In UTF-16, every other byte of plain text is zero.
        if re.match(r"\ufffd*\0?([^\0]\0){3}", text):
            raise FileError(f"{path}: this is UTF-16; save it as UTF-8 (in Excel, 'CSV UTF-8')")
        raise FileError(f"{path}: this is a binary file, not text; {_EXPORT}")
    return text


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, or the one of an .npy file. Pickles are refused."""
    with existing(path).open("rb") as file:
        try:
            content = np.load(file, allow_pickle=False)
            return {"": content} if isinstance(content, np.ndarray) else dict(content)
        except (
            ValueError,
            OSError,
            EOFError,
            MemoryError,
            RuntimeError,
            SyntaxError,
            TypeError,
            tokenize.TokenError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = "it holds no plain arrays of numbers" if "pickle" in str(error) else error
            raise FileError(f"{path}: this is not a whole .npy or .npz file: {cause}") from error
