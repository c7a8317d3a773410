"""Save a result together with its figures."""

import warnings
from collections.abc import Sequence
from typing import Any

from ketmix.core.ensemble import SourceLike
from ketmix.core.records import Recordable
from ketmix.core.results import LEVEL, Result
from ketmix.io import storage
from ketmix.io.files import PathLike
from ketmix.io.suffixes import check_suffix
from ketmix.measurements.named import TargetLike
from ketmix.reporting.summaries import summarize


def save(
    result: Recordable | Sequence[Recordable],
    path: PathLike,
    *,
    target: TargetLike | None = None,
    test: SourceLike | None = None,
    level: float = LEVEL,
) -> None:
    """Write a result, source, channel or counts, or a list of them, whole or not at all.

    A result, or a list of studies, is stored with the figures that `summarize` gives now for
    `target`, `test` and `level`. A name that ends as another format's does, such as .csv, is
    refused.

    >>> result = km.compress(km.sources.haar(2), 1, rng=0)
    >>> km.save(result, "haar.npz")
    >>> round(km.load("haar.npz").fidelity, 6)
    0.4
    """
    check_suffix(path, storage.SUFFIXES)
    asked = target is not None or test is not None or level != LEVEL
    content: Any = result
    summary = None
    try:
        summary = summarize(content, target=target, test=test, level=level)
    except (ValueError, ArithmeticError, MemoryError) as error:
        if asked:
            raise
        if isinstance(result, Result):
            storage.save(result, path)
            warnings.warn(f"{path} holds the result without its figures: {error}", stacklevel=2)
            return
    storage.save(result, path, summary)
