"""Save a result together with its figures."""

import warnings
from typing import Any

from ketmix.core.printing import Printable
from ketmix.estimation.study import Study
from ketmix.io import storage
from ketmix.io.files import PathLike
from ketmix.io.suffixes import check_suffix
from ketmix.io.summaries import summarize


def save(
    result: Any, path: PathLike, *, target: Any = None, test: Any = None, level: float = 0.9
) -> None:
    """Write a result, source, channel or counts, or a list of them, whole or not at all.

    A result, or a list of studies, is stored with the figures that `summarize` gives now for
    `target`, `test` and `level`. A name that ends as another format's does, such as .csv, is
    refused.
    """
    check_suffix(path, storage.SUFFIXES)
    studies = isinstance(result, list | tuple) and {type(item) for item in result} == {Study}
    asked = target is not None or test is not None or level != 0.9
    if not (asked or studies or isinstance(result, Printable)):
        storage.save(result, path)
        return
    try:
        summary = summarize(result, target=target, test=test, level=level)
    except (ValueError, ArithmeticError, MemoryError) as error:
        if asked:
            raise
        storage.save(result, path)
        warnings.warn(f"{path} holds the result without its figures: {error}", stacklevel=2)
    else:
        storage.save(result, path, summary)
