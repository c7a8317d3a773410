"""Results as text for people and as plain numbers for JSON and tables."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from ketmix.certificates.certificate import Certificate
from ketmix.certificates.narrowest import Narrowest, Smallest
from ketmix.circuits.result import ROLES, Circuits
from ketmix.compression.result import Compression
from ketmix.core import checks
from ketmix.core.fields import Fields
from ketmix.core.printing import Printable, fidelity_text, plus_minus
from ketmix.core.records import Recordable
from ketmix.estimation.posterior import Posterior
from ketmix.estimation.study import Study


@dataclass(frozen=True, repr=False)
class Summary(Printable, Recordable, kind="summary"):
    """What the command line prints of a result. `figures` is what it prints with --json.

    inputs: the options and files that it came from, as a report lists them.
    """

    sentence: str
    table: list[tuple[str, str]]
    cautions: list[str]
    figures: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)

    def headline(self) -> str:
        return self.sentence

    def rows(self) -> list[tuple[str, str]]:
        return self.table

    def notes(self) -> list[str]:
        return self.cautions

    def to_record(self) -> dict[str, Any]:
        # A figure that came out as NaN must not cost the user the whole file.
        figures = json.loads(json.dumps(self.figures), parse_constant=lambda _: None)
        return {
            "headline": self.sentence,
            "rows": self.table,
            "notes": self.cautions,
            "figures": figures,
            "inputs": self.inputs,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        rows = [(label, text) for label, text in fields.each("rows", Fields.each, Fields.text)]
        figures = json.loads(json.dumps(fields.part("figures", dict), allow_nan=False))
        _check_fractions(figures)
        return cls(
            fields.text("headline"),
            rows,
            list(fields.each("notes", Fields.text)),
            figures,
            fields.texts("inputs"),
        )


def _check_fractions(figures: dict[str, Any]) -> None:
    for name in {"fidelity", "test_fidelity", "upper_bound", "purity"} & set(figures):
        figure = figures[name]
        value = figure["mean"] if isinstance(figure, dict) else figure
        if value is not None:
            Fields("reported figures", {name: value}).fraction(name)
    for study in figures.get("studies", []):
        _check_fractions(study)


def summarize(result: Any, *, target: Any = None, test: Any = None, level: float = 0.9) -> Summary:
    """The main figures of a result, or of a list of studies.

    A posterior's have intervals at `level`, and include the fidelity with `target`. Those of a
    compression or its circuits include the score on the held-out states `test`.
    """
    match result:
        case Compression():
            return _scored(result, _compression(result), test)
        case Circuits():
            return _scored(result, _circuits(result), test)
        case Certificate():
            bound = {"upper_bound": result.upper_bound, "method": result.method}
            bound |= _reading(result.source)
            return _plain(result, bound | asdict(result.architecture))
        case Posterior():
            return _posterior(result, target, checks.number("level", level, 0, 1))
        case Study():
            return _plain(result, _study(result))
        case [Study(), *_]:
            return _studies(result)
    raise ValueError(f"result was of type {type(result).__name__}; it must be a ketmix result")


def quotable(figures: dict[str, Any]) -> bool:
    """Whether a summary's figures stand. A sampler's do not if it fell short.

    A compression that stops early has still achieved its fidelity, and says how it stopped.
    """
    return "stop" in figures or bool(figures.get("converged", True))


def _plain(result: Printable, figures: dict[str, Any]) -> Summary:
    return Summary(result.headline(), result.rows(), result.notes(), figures)


def _fields(result: Any, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split()}


def _reading(data: Any) -> dict[str, Any]:
    return {"reading": asdict(data.reading)} if data.reading else {}


def _scored(result: Compression | Circuits, figures: dict[str, Any], test: Any) -> Summary:
    if test is None:
        return _plain(result, figures)
    score = result.score(test)
    summary = _plain(result, figures | {"test_fidelity": score})
    row = "test states", f"{score:.9f}  (1 - F = {1 - score:.3e})"
    sentence = f"{summary.sentence} The test states keep {fidelity_text(score)}."
    return replace(summary, sentence=sentence, table=[*summary.table[:3], row, *summary.table[3:]])


def _compression(result: Compression) -> dict[str, Any]:
    figures = _fields(
        result, "fidelity upper_bound objective isometric_guarantee converged stop small_sample"
    )
    figures |= asdict(result.architecture) | _reading(result.source)
    figures["held_out"] = result.held_out and asdict(result.held_out)
    if isinstance(result, Narrowest | Smallest):
        achieved = result.grid if isinstance(result, Narrowest) else result.tried
        figures |= {
            "proved": result.proved,
            "achieved": achieved.tolist(),
            "bounds": result.bounds.tolist(),
            "verdicts": result.verdicts.tolist(),
        }
    return figures


def _circuits(result: Circuits) -> dict[str, Any]:
    return _fields(result, "fidelity optimum") | {
        role: {"qubits": getattr(result, role).num_qubits, **_fields(run, "cnots depth")}
        for role, run in zip(ROLES, result.runs, strict=True)
    }


def _posterior(posterior: Posterior, target: Any, level: float) -> Summary:
    found = {} if target is None else {"fidelity": posterior.fidelity(target)}
    found |= {"purity": posterior.purity(), "entropy": posterior.entropy()}
    if posterior.counts.dims == (2, 2):
        found["concurrence"] = posterior.concurrence()
    if len(posterior.counts.dims) == 2:
        found["negativity"] = posterior.negativity()
    figures: dict[str, Any] = {
        name: {**_fields(figure, "mean std fixed"), "interval": list(figure.interval(level))}
        for name, figure in found.items()
    }
    figures |= {
        "level": level,
        "prior": posterior.prior.name,
        **_fields(posterior, "converged widening"),
        "sampler": posterior.diagnostics and asdict(posterior.diagnostics),
        "fit": asdict(posterior.fit),
        **_reading(posterior.counts),
        "state": {"real": posterior.mean.real.tolist(), "imag": posterior.mean.imag.tolist()},
    }
    rows = [(name, figure.describe(level)) for name, figure in found.items()]
    verdict = "" if posterior.converged else "NOT CONVERGED. "
    subject = "purity" if target is None else "fidelity with the target"
    sentence = f"{verdict}The {subject} is {rows[0][1].replace('  ', ' ')}."
    notes = posterior.notes()
    if unfixed := [name for name, figure in found.items() if not figure.fixed]:
        notes.append(f"The measurements do not fix the {', '.join(unfixed)}. Quote the interval.")
    return Summary(sentence, rows + posterior.rows(), notes, figures)


def _study(study: Study) -> dict[str, Any]:
    return {
        "fidelity": study.mean,
        "stderr": study.stderr if math.isfinite(study.stderr) else None,
        "experiments": len(study.values),
        **_fields(study, "prior dim measurement shots estimator converged identified"),
    }


def _studies(studies: Sequence[Study]) -> Summary:
    most = max(study.shots for study in studies)
    best, *others = sorted((s for s in studies if s.shots == most), key=lambda s: -s.mean)
    sentence = best.headline()
    if others:
        second = others[0]
        clear = best.mean - second.mean > 2 * np.hypot(best.stderr, second.stderr)
        verdict = "beats" if clear else "is within sampling error of"
        sentence += f" That is with {best.measurement}, which {verdict} {second.measurement}."
    rows = [(f"{s.measurement}, N = {s.shots}", plus_minus(s.mean, s.stderr)) for s in studies]
    shared = {
        "prior": lambda s: s.prior,
        "estimator": lambda s: s.estimator,
        "experiments": lambda s: str(len(s.values)),
    }
    rows += [(name, "; ".join(dict.fromkeys(map(text, studies)))) for name, text in shared.items()]
    notes = [f"{s.measurement}, N = {s.shots}: {note}" for s in studies for note in s.notes()]
    figures = {
        "converged": all(s.converged for s in studies),
        "studies": list(map(_study, studies)),
    }
    return Summary(sentence, rows, notes, figures)
