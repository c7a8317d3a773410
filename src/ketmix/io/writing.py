"""Write files without ever leaving half of one."""

import csv
import io
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ketmix.io.files import PathLike

STANDARD_OUTPUT, STANDARD_ERROR = 1, 2


def redirection(path: PathLike) -> int | None:
    """The descriptor of standard output or error, if `path` is the file or pipe that it goes to."""
    for descriptor in STANDARD_OUTPUT, STANDARD_ERROR:
        with suppress(OSError):
            status = Path(path).stat()
            if not stat.S_ISCHR(status.st_mode) and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: PathLike) -> bool:
    """Whether `path` is to be written into and never replaced, as a device or a pipe is."""
    path = Path(path)
    return bool(redirection(path)) or (path.exists() and not path.is_file() and not path.is_dir())


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file whose contents reach `path` only once they are whole.

    A link is followed, and a file that is replaced keeps its mode.
    """
    try:
        with _streaming(path) if is_stream(path) else _renaming(path) as file:
            yield file
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error


@contextmanager
def _streaming(path: PathLike) -> Iterator[IO[bytes]]:
    yield (contents := io.BytesIO())
    # Opening /dev/stdout afresh would empty the file that it is redirected to.
    if descriptor := redirection(path):
        sys.stdout.flush()
    with open(descriptor or path, "wb", closefd=not descriptor) as stream:
        stream.write(contents.getbuffer())


@contextmanager
def _renaming(path: PathLike) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            _copy_permissions(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        for owners in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):  # Only some users may give a file away.
                os.chown(new, *owners)
    if new.stat().st_mode != status.st_mode:
        new.chmod(stat.S_IMODE(status.st_mode))


def write_bytes(path: PathLike, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def csv_bytes(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Rows by column name. Text that a spreadsheet would run gets an apostrophe first."""
    safe = [
        {
            key: "'" + value
            if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value)
            else value
            for key, value in row.items()
        }
        for row in rows
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in safe for key in row}))
    writer.writeheader()
    writer.writerows(safe)
    return text.getvalue().encode(errors="backslashreplace")
