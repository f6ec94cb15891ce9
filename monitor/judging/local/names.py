"""Names the local judge in Results. Scores compare only under one name, so it holds the method."""

from typing import Literal, get_args

Method = Literal[1, 2]
LATEST_METHOD: Method = 2
DEFAULT_MODEL = "google/flan-t5-base"


def judge_name(model: str | None, method: Method) -> str:
    """Return the name. Method 1 was released under the model's name alone, and keeps it."""
    return (model or DEFAULT_MODEL) + ("" if method == 1 else f" (method {method})")


def method_named(name: str, model: str | None) -> Method | None:
    """Return the method with which `model` goes by this name, or None for any other judge."""
    return next((each for each in get_args(Method) if judge_name(model, each) == name), None)
