"""Defines and loads rubrics. Code, not the judge, turns their ratings into pass or fail."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from monitor.common.settings import Settings
from monitor.common.yamlfile import Key, YamlFile
from monitor.errors import UsageError
from monitor.judging.checks.builtin import (
    ContainsCheck,
    JsonCheck,
    LengthCheck,
    Name,
    RefusalCheck,
    RegexCheck,
    matching,
)
from monitor.judging.checks.code import CommandCheck, PythonCheck
from monitor.messages import Record, RubricRef, stable_id

BUILT_IN = Path(__file__).with_name("rubrics")
_SCALE = "it should be [low, high], at most 100 apart, such as [1, 10]."
_POSSIBLE_PATH = re.compile(r"[^\s:,'\"\[\]{}]+")
CAUSES = (
    "invented fact",
    "contradicts the context",
    "context lacks the answer",
    "ignored an instruction",
    "wrong tool use",
    "needless refusal",
    "incomplete",
    "unsafe",
    "other",
)
NO_CAUSE = "none"
Need = Literal["input", "context", "reference", "tool_calls"]
Check = Annotated[
    RegexCheck
    | ContainsCheck
    | LengthCheck
    | RefusalCheck
    | JsonCheck
    | PythonCheck
    | CommandCheck,
    Field(discriminator="type"),
]


class Criterion(Settings):
    name: Name
    """Its key in a Result's `criteria`."""
    question: Annotated[str, matching(r"\s*\S.*", "say what to rate")]
    """What the judge is asked. A high rating must mean good."""
    weight: float = Field(1, gt=0)
    """How much it counts in the mean rating, relative to the other criteria."""
    fail_below: float | None = None
    """A lower rating fails the record, whatever the mean."""
    levels: dict[int, str] = Field(default_factory=dict)
    """What some of the ratings mean, as in `{1: Mostly wrong, 10: Every claim holds}`."""
    needs: list[Need] = Field(default_factory=list)
    """It is left out for a record that lacks any of these."""
    critical: bool = False
    """A rating under `fail_below`, or else `pass_at`, fails the record and raises an alert."""

    def lacks(self, record: Record) -> Need | None:
        return next((need for need in self.needs if not _has(record, need)), None)


def _has(record: Record, need: Need) -> bool:
    if need == "tool_calls":
        return bool(record.tool_calls) or any(turn.tool_calls for turn in record.messages)
    value = getattr(record, need)
    texts = value if isinstance(value, list) else [value]
    return any(text and not text.isspace() for text in texts)


def error_at(key: Key, problem: str) -> ValidationError:
    """Build a validation error with a key, so that the message can name the line."""
    return ValidationError.from_exception_data(
        "Rubric", [{"type": "value_error", "loc": key, "input": None, "ctx": {"error": problem}}]
    )


def plain_cause(cause: str) -> str:
    """Drop the differences of case and punctuation with which a judge may write a cause."""
    return re.sub(r"[\W_]+", " ", cause).strip().casefold()


def _two_thirds_up(scale: tuple[int, int] | None) -> float:
    low, high = scale or (1, 10)
    return round(low + (high - low) * 2 / 3, 2)


class Rubric(Settings):
    name: Name
    """The name that is shown on Results and in metrics."""
    scale: tuple[int, int] = (1, 10)
    """The lowest and the highest rating."""
    pass_at: float = Field(default_factory=lambda fields: _two_thirds_up(fields.get("scale")))
    """The weighted mean rating that passes. Default: two thirds of the way up the scale."""
    instructions: str = ""
    """What else the judge should know, such as what the product is for."""
    criteria: list[Criterion] = Field(default_factory=list)
    """What the judge rates."""
    checks: list[Check] = Field(default_factory=list)
    """Tests that cost no judge call. A failed one fails the record."""
    causes: list[Name] = Field(default_factory=list, max_length=20)
    """The causes that the judge picks from, in place of the built-in list."""

    @field_validator("scale", mode="before")
    @classmethod
    def _is_a_pair(cls, scale: Any) -> Any:
        if not isinstance(scale, list | tuple) or len(scale) != 2:
            raise ValueError(_SCALE)
        return scale

    @field_validator("causes")
    @classmethod
    def _causes_differ(cls, causes: list[str]) -> list[str]:
        if len({NO_CAUSE, *map(plain_cause, causes)}) <= len(causes):
            raise ValueError(f"a cause is listed twice, or is called {NO_CAUSE}. Rename it.")
        return causes

    @model_validator(mode="after")
    def _validate(self) -> Self:
        low, high = self.scale
        if not 0 < high - low <= 100:
            raise error_at(("scale",), _SCALE)
        self._check_names()
        self._check_ratings()
        return self

    def _check_names(self) -> None:
        names: dict[Key, str] = {("criteria", i): c.name for i, c in enumerate(self.criteria)}
        names |= {("checks", i): check.name for i, check in enumerate(self.checks)}
        if not names:
            raise ValueError("the rubric judges nothing. Add criteria or checks.")
        for key, name in reversed(names.items()):
            if list(names.values()).count(name) > 1:
                raise error_at(key, f"two criteria or checks are called {name}. Rename one.")

    def _check_ratings(self) -> None:
        low, high = self.scale
        ratings: list[tuple[Key, float | None]] = [(("pass_at",), self.pass_at)]
        for index, criterion in enumerate(self.criteria):
            ratings.append((("criteria", index, "fail_below"), criterion.fail_below))
            ratings += [(("criteria", index, "levels"), level) for level in criterion.levels]
        for key, rating in ratings:
            if rating is not None and not low <= rating <= high:
                raise error_at(key, f"{rating:g} is off the scale. Use {low} to {high}.")

    @cached_property
    def version(self) -> str:
        """Hash the rubric's meaning. Its name, causes, comments, layout and order don't count."""
        meaning = self.model_dump(mode="json", exclude={"name", "causes"}, exclude_defaults=True)
        meaning["pass_at"] = float(self.pass_at)
        for parts in (meaning.get("criteria", []), meaning.get("checks", [])):
            parts.sort(key=lambda part: part["name"])
        return stable_id(json.dumps(meaning, sort_keys=True))[:16]

    @cached_property
    def cause_choices(self) -> tuple[str, ...]:
        """Return its causes, which always include "other", so that no answer is forced."""
        if not self.causes:
            return CAUSES
        if "other" in map(plain_cause, self.causes):
            return tuple(self.causes)
        return (*self.causes, "other")

    @cached_property
    def pass_score(self) -> float:
        return self.score_of(self.pass_at)

    @cached_property
    def ref(self) -> RubricRef:
        criteria = {each.name: self._version_of(each) for each in self.criteria}
        return RubricRef(
            name=self.name, version=self.version, pass_score=self.pass_score, criteria=criteria
        )

    def _version_of(self, criterion: Criterion) -> str:
        """Hash what bears on a criterion's rating. Its weight and the pass mark do not."""
        levels = sorted(criterion.levels.items())
        needs = sorted(criterion.needs)
        return stable_id(criterion.question, levels, needs, self.scale, self.instructions)[:8]

    def changed(self, **fields: Any) -> "Rubric":
        """Copy the rubric with other valid fields. `model_copy` would keep the old version."""
        present = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(**present | fields)

    def score_of(self, rating: float) -> float:
        low, high = self.scale
        return (rating - low) / (high - low)

    def mean_score(self, ratings: Mapping[str, float]) -> float:
        """Return the weighted mean of the criteria that were rated, from 0 to 1."""
        total = 0.0
        weights = 0.0
        for criterion in self.criteria:
            if criterion.name in ratings:
                total += criterion.weight * ratings[criterion.name]
                weights += criterion.weight
        return min(1.0, max(0.0, self.score_of(round(total / weights, 10))))

    def below_floor(self, ratings: Mapping[str, float]) -> list[Criterion]:
        """List the criteria whose rating fails the record whatever the mean."""
        rated = [criterion for criterion in self.criteria if criterion.name in ratings]
        return [each for each in rated if self._is_below_floor(each, ratings[each.name])]

    def passes(self, ratings: Mapping[str, float]) -> bool:
        return self.mean_score(ratings) >= self.pass_score and not self.below_floor(ratings)

    def _is_below_floor(self, criterion: Criterion, rating: float) -> bool:
        if criterion.fail_below is not None:
            return rating < criterion.fail_below
        return criterion.critical and rating < self.pass_at


def load_rubric(name_or_path: str | Path) -> Rubric:
    return YamlFile(rubric_path(name_or_path)).validate(Rubric)


def rubric_path(name_or_path: str | Path) -> Path:
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    path = built_in.get(str(name_or_path), Path(name_or_path))
    if not path.suffix and len(path.parts) <= 1 and not path.is_file():
        nearest = difflib.get_close_matches(path.name, built_in, n=1)
        guess = f" Did you mean {nearest[0]}?" if nearest else ""
        raise UsageError(
            f"There is no rubric called {name_or_path}.{guess}"
            f" Give a YAML file's path, or one of: {', '.join(built_in)}."
        )
    return path


def rubric_files(name_or_path: str) -> Iterator[Path]:
    """Yield a rubric's file and any that its checks may read, without running their code."""
    path = Path(name_or_path)
    yield BUILT_IN / f"{name_or_path}.yaml"
    yield path
    with suppress(UsageError):
        checks = str(YamlFile(path).data.get("checks"))
        for word in _POSSIBLE_PATH.findall(checks):
            yield path.parent / word
            yield path.parent / f"{word}.py"
