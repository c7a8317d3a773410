"""Endings of file names that promise a format."""

import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path

from ketmix.core import checks
from ketmix.io.files import PathLike

_SCIENTIFIC = (
    "npy npz mat h5 hdf hdf5 nc fits pkl pickle joblib pt pth safetensors parquet feather arrow "
    "db sqlite rds rdata jld jld2 tdms opj opju qasm qpy qu ipynb py m jl r nb "
    "dat log md rst tex bib toml yaml yml ini cfg jsonl "
    "xlsx xlsm xlsb ods docx odt pptx rtf webp gz tgz bz2 xz zst 7z"
)
"""Beside those in Python's own table, which has .csv, .txt, .json, .html, .png and the like."""


def check_suffix(path: PathLike, allowed: Sequence[str]) -> None:
    """Refuse a name whose ending is that of a format not `allowed`. An unknown ending is free."""
    checks.instance("path", path, str | os.PathLike, "a file's name")
    suffix = Path(path).suffix.lower()
    if suffix not in allowed and (
        suffix[1:] in _SCIENTIFIC.split() or suffix in mimetypes.MimeTypes().types_map[True]
    ):
        raise ValueError(
            f"{path} ends in {suffix}, but what would be written there is in another format; "
            f"end the name in {allowed[0]}"
        )
