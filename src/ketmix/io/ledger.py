"""Write CSV tables that can be told from a user's own.

A table has no place for its maker's name, so its folder keeps a list of the tables' hashes. One
that has been edited is then the user's.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ketmix.io.targets import Product, Target
from ketmix.io.writing import csv_bytes, write_bytes

LEDGER = ".ketmix-tables"


def file_hash(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def listed(path: Path) -> bool:
    ledger = path.with_name(LEDGER)
    return ledger.is_file() and file_hash(path).encode() in ledger.read_bytes()


def write_table(target: Target, rows: Iterable[Mapping[str, Any]]) -> None:
    target.check()
    contents = csv_bytes(rows)
    # The hash goes first, so that a crash between the two leaves no table unlisted.
    with target.path.with_name(LEDGER).open("a") as ledger:
        print(hashlib.sha256(contents).hexdigest(), file=ledger)
    write_bytes(target.path, contents)


TABLE = Product("a table as ketmix left it", (".csv",), listed)
