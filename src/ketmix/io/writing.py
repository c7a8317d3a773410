"""Write files without ever leaving half of one."""

import csv
import io
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ketmix.io.files import PathLike


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_csv(path: PathLike, rows: Iterable[Mapping[str, Any]]) -> None:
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
    write_text(path, text.getvalue())
