"""Defines what the local judge asks its model, and what the model says."""

from typing import NamedTuple


class Entailment(NamedTuple):
    """Asks whether a sentence follows from a passage."""

    passage: str
    sentence: str


class Chances(NamedTuple):
    """The model's chances of yes and of no. The rest goes to "impossible to say"."""

    yes: float
    no: float
