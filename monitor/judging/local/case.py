"""Defines what a method of the local judge makes of a record, before and after the model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from monitor.common.text import one_line

MAX_CHARS = 500_000
PASS_MARK = 0.5


class Question(NamedTuple):
    """Asks the model whether a sentence follows from a passage."""

    passage: str
    sentence: str


class Answer(NamedTuple):
    """The model's chances of yes and of no. The rest goes to "impossible to say"."""

    yes: float
    no: float


class Conclusion(NamedTuple):
    score: float
    reasoning: str
    unsupported: Sequence[str] = ()
    """The sentences to name in the feedback, worst first."""


class Case(Protocol):
    """One record under one method. It is built as `Class(record)`, and calls no model itself."""

    questions: list[Question]
    shortened: bool

    def conclude(self, answers: Sequence[Answer]) -> Conclusion:
        """Score the record, given the model's answer to each of `questions`."""


def quoted(sentence: str) -> str:
    return f'"{one_line(sentence, 300)}"'
