"""Which plots each kind of result has. A module of plots registers its own kinds."""

from functools import singledispatch

from ketmix.core.results import Question
from ketmix.plot.canvas import Plot


@singledispatch
def plots(result: object, question: Question) -> dict[str, Plot]:
    """The plots that a result gives with no more solving, by caption. The first is the main one."""
    return {}
