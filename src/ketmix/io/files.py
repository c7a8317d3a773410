"""Open files to read, with errors that name them."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ketmix.core import checks

PathLike: TypeAlias = str | os.PathLike[str]
ARRAY_SUFFIXES = (".npy", ".npz")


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
    text = existing(path).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise FileError(
            f"{path}: this is UTF-16 or not text; save it as UTF-8 (in Excel, 'CSV UTF-8')"
        )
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
