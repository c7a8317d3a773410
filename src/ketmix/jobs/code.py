"""Tell one state of ketmix's code from another, which a clone's version number does not."""

import hashlib
from pathlib import Path


def source_hash(package: Path) -> str:
    """A hash of the names and contents of the modules, whatever their folder and line endings."""
    total = hashlib.sha256()
    names = (path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py"))
    for name in sorted(names):
        source = (package / name).read_bytes().replace(b"\r\n", b"\n")
        total.update(f"{name} {len(source)}\n".encode() + source)
    return total.hexdigest()


CODE = source_hash(Path(__file__).parents[1])
"""Taken on import, since a notebook or a worker keeps running old code after the files change."""
