"""Defines the config sections `intake`, `privacy` and `sampling`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, model_validator

from monitor.common.patterns import compile_pattern
from monitor.common.settings import RubricName, Settings, listed
from monitor.intake.limits import MAX_VALUES

MIB = 1024 * 1024


def _valid_pattern(pattern: str) -> str:
    if compile_pattern(pattern).fullmatch(""):
        raise ValueError("this pattern matches empty text. Use + in place of *.")
    return pattern


def _valid_path(path: str) -> str:
    import jmespath

    try:
        jmespath.compile(path)
    except ValueError:
        raise ValueError(
            "not a JMESPath. Write one like reply.parts[0].text, with double quotes around a name"
            " that holds a dot, a dash or a space."
        ) from None
    return path


Pattern = Annotated[str, AfterValidator(_valid_pattern)]
JmesPath = Annotated[str, AfterValidator(_valid_path)]
Globs = Annotated[list[str], BeforeValidator(listed, json_schema_input_type=str | list[str])]
DateOrder = Literal["day_first", "month_first"]
Redaction = Literal["key", "email", "card", "phone"]


class MappingSettings(Settings):
    input: JmesPath | None = None
    """The user's text, a list of messages or a request body."""
    output: JmesPath | None = None
    """The reply's text, a message or a response body."""
    id: JmesPath | None = None
    """The record's id."""
    app: JmesPath | None = None
    """The product that made the output."""
    timestamp: JmesPath | None = None
    """When the output was made."""
    messages: JmesPath | None = None
    """The conversation before the output."""
    context: JmesPath | None = None
    """The retrieved passages."""
    context_pattern: Pattern | None = None
    """A regex that cuts passages out of the prompt: each match, or its first group, is one."""
    reference: JmesPath | None = None
    """The right answer, or a list of them."""
    tool_calls: JmesPath | None = None
    """The tools that the reply calls."""
    model: JmesPath | None = None
    """The model that made the output."""
    session_id: JmesPath | None = None
    """The conversation's id."""
    user_id: JmesPath | None = None
    """The user's id."""
    trace_id: JmesPath | None = None
    """The trace's id."""
    span_name: JmesPath | None = None
    """The step of the product that made the output."""
    retrieved_memory_ids: JmesPath | None = None
    """The memories that were in the prompt."""
    tags: dict[str, JmesPath] = Field(default_factory=dict)
    """A path for each tag, by the tag's name."""


class RegistrySettings(Settings):
    url: HttpUrl | None = None
    """The Schema Registry. Avro needs it; JSON Schema does not."""
    username: str | None = None
    """For basic authentication; on Confluent Cloud, the API key."""
    password: SecretStr | None = None
    """For basic authentication; on Confluent Cloud, the API secret."""


class IntakeSettings(Settings):
    unit: Literal["call", "run"] = "call"
    """With `call`, each model call is judged. With `run`, the spans of a trace are joined, and only
    the final answer is judged."""
    run_idle_seconds: float = Field(60, gt=0, le=3600)
    """A run whose root span has not come ends after this much silence."""
    default_app: str = Field("default", min_length=1)
    """The app to which a record belongs if its log names none."""
    mapping: MappingSettings = Field(default_factory=MappingSettings)
    """Where a record's fields are, in JMESPath, for logs that are not recognised."""
    date_order: DateOrder | None = None
    """How to read a date such as 01/02/2026. Without it, such a date is refused."""
    schema_registry: RegistrySettings = Field(default_factory=RegistrySettings)
    """Where Avro schemas come from."""
    max_message_bytes: int = Field(16 * MIB, gt=0)
    """A larger message, or record of a file or of a gzipped message, is refused."""
    max_unpacked_bytes: int = Field(32 * MIB, gt=0)
    """A gzipped or Avro message that unpacks to more is refused."""
    max_records: int = Field(10_000, gt=0)
    """A message with more records, or five times as many spans or other entries, is refused."""
    max_values: int = Field(MAX_VALUES, gt=0)
    """A message with more JSON values is refused. An object or a list counts as about four."""


def _all_or_listed(value: Any) -> Any:
    switch = {"true": ["key", "email", "card", "phone"], "false": []}
    return switch.get(str(value).lower(), listed(value))


Redactions = Annotated[
    list[Redaction],
    BeforeValidator(_all_or_listed, json_schema_input_type=bool | Redaction | list[Redaction]),
]


class PrivacySettings(Settings):
    redact: Redactions = Field(default_factory=list)
    """What to mask before the judge sees a record: any of key, email, card, phone; or true."""
    patterns: dict[str, Pattern] = Field(default_factory=dict)
    """Your own RE2 patterns to mask, by name. A match of `order` becomes [ORDER]."""
    include_text: bool = True
    """With false, results hold no logged text and none of the judge's words."""


class Rule(Settings):
    app: Globs = Field(default_factory=list)
    """Matches these apps. Here and below, * and ? are wildcards."""
    model: Globs = Field(default_factory=list)
    """Matches these models."""
    span_name: Globs = Field(default_factory=list)
    """Matches these span or run names."""
    tags: dict[str, Globs] = Field(default_factory=dict)
    """Matches records that have all these tags."""
    rubric: RubricName | None = None
    """The rubric for matching records."""
    rate: float | None = Field(None, ge=0, le=1)
    """The share of matching records to judge."""
    force: bool | None = None
    """Judge every matching record. Those outside the random sample feed no rate or drift alert."""
    skip: bool | None = None
    """Neither judge nor check matching records."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> "Rule":
        if (self.rubric, self.rate, self.force, self.skip) == (None, None, None, None):
            raise ValueError("this rule does nothing. Give it a rubric, rate, force or skip.")
        if self.force and self.skip:
            raise ValueError("a rule can't both force and skip. Remove one.")
        return self


class CloserLookSettings(Settings):
    rate: float = Field(1.0, gt=0, le=1)
    """The share to judge while drift is suspected, and of a new model's or tag value's records."""
    max_extra: float = Field(0.25, ge=0, le=1000)
    """The most extra records in a UTC day, as a share of the app's base sample in 24 hours."""


class SamplingSettings(Settings):
    rate: float = Field(1.0, ge=0, le=1)
    """The share of sessions, or of records without one, to judge."""
    closer_look: CloserLookSettings | None = None
    """With this section, an app's sample is raised for a while when that tells most."""
    max_record_age_hours: float | None = Field(None, gt=0)
    """A record that is older than this is skipped, and counted as a skip."""
    rules: list[Rule] = Field(default_factory=list)
    """For each of rubric, rate, force and skip, the first matching rule that sets it decides."""
