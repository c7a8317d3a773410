"""What a saved file says about how its result was made, and about what was reported then."""

from dataclasses import replace
from typing import Any

from ketmix.core.origin import Origin
from ketmix.core.results import Summary
from ketmix.io.files import PathLike
from ketmix.io.storage import Saved


def with_history(summary: Summary, saved: Saved) -> Summary:
    """Today's summary of a saved result, with its origin and what was reported of it."""
    summary, then = _with_origin(summary, saved), saved.reported
    if then is None:
        rows = [("reported", "not stored")]
    else:
        differs = then.sentence != summary.sentence
        rows = [("reported", f"{then.sentence} (--reported gives it all)")] * differs
    figures = summary.figures | {"reported": then and then.figures}
    return replace(summary, table=summary.table + rows, figures=figures)


def as_reported(saved: Saved, path: PathLike) -> Summary:
    """The summary that was stored, with the result's origin and the inputs."""
    if saved.reported is None:
        raise ValueError(
            f"{path}: the figures that were reported are not stored in this file, of format "
            f"{saved.format}; leave out --reported to work them out"
        )
    summary = _with_origin(saved.reported, saved)
    rows = [(f"input: {name}", text) for name, text in summary.inputs.items() if name != "seed"]
    figures = summary.figures | {"inputs": summary.inputs}
    return replace(summary, table=summary.table + rows, figures=figures)


def _with_origin(summary: Summary, saved: Saved) -> Summary:
    results = saved.content if isinstance(saved.content, tuple) else [saved.content]
    origins: list[Origin | None] = list(dict.fromkeys(result.origin for result in results))
    rows = [
        ("seed", _joined([_seed_text(origin) for origin in origins])),
        ("computed by", _joined([_method_text(origin) for origin in origins])),
        ("saved by", f"ketmix {saved.release}, format {saved.format}"),
    ]
    figures = {
        "seed": _one_or_all([origin and origin.seed for origin in origins]),
        "computed_by": _one_or_all([origin and origin.method for origin in origins]),
        "method_version": _one_or_all([origin and origin.version for origin in origins]),
        "saved_by": saved.release,
        "format": saved.format,
    }
    notes = [
        f"This was computed by {_method_text(origin)}, and that method has changed. Running it "
        "again may give other figures."
        for origin in origins
        if origin and not origin.current
    ]
    return replace(
        summary,
        table=summary.table + rows,
        cautions=summary.cautions + list(dict.fromkeys(notes)),
        figures=summary.figures | figures,
    )


def _seed_text(origin: Origin | None) -> str:
    if origin is None:
        return "not stored"
    return "none" if origin.seed is None else str(origin.seed)


def _method_text(origin: Origin | None) -> str:
    return "not stored" if origin is None else f"{origin.method}, version {origin.version}"


def _joined(texts: list[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else values
