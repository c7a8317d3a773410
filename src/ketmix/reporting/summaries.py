"""The summary of any result, or of a list of them."""

from collections.abc import Sequence

from ketmix.core.ensemble import SourceLike
from ketmix.core.results import LEVEL, Question, Result, Summary
from ketmix.measurements.named import TargetLike
from ketmix.shadows.result import Shadow
from ketmix.tomography.intervals.estimate import with_estimates
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.processes.result import Process

Estimated = Posterior | Process | Shadow


def summarize(
    result: Result | Sequence[Result],
    *,
    target: TargetLike | None = None,
    test: SourceLike | None = None,
    level: float = LEVEL,
) -> Summary:
    """What the commands print of a result, or of a list of studies. `.figures` is their JSON.

    A posterior's figures have intervals at `level`, and include the fidelity with `target`. Those
    of a compression or its circuits include the score on the held-out states `test`.

    >>> round(km.summarize(km.compress(km.sources.haar(2), 1)).figures["fidelity"], 6)
    0.4
    """
    return answer(result, Question(target, test, level))


def answer(result: Result | Sequence[Result], question: Question) -> Summary:
    if isinstance(result, Result):
        return result.summary(question)
    kinds = {type(item) for item in result} if isinstance(result, list | tuple) else set()
    if len(kinds) != 1 or not issubclass(kind := kinds.pop(), Result):
        raise ValueError(f"result was of type {type(result).__name__}; it must be a ketmix result")
    return kind.compare(result)


def difference(first: Estimated, second: Estimated, question: Question) -> Summary:
    """Each figure of one run, less that of an independent one."""
    ours, theirs = (run.estimates(question) for run in (first, second))
    rows = [("first", repr(first.counts)), ("second", repr(second.counts))]
    notes = list(dict.fromkeys(first.notes() + second.notes()))
    summary = Summary("", rows, notes, {}, {}, first.quotable and second.quotable)
    found = {name: figure - theirs[name] for name, figure in ours.items() if name in theirs}
    if not found:
        raise ValueError("the two runs have no figure in common; ask for a fidelity or a sum")
    return with_estimates(summary, found, f"difference in {next(iter(found))}", question.level)
