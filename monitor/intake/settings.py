"""The `intake` section of the config."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl, SecretStr

from monitor.common.settings import Pattern, Settings

MIB = 1024 * 1024
MAX_VALUES = 1_000_000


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


JmesPath = Annotated[str, AfterValidator(_valid_path)]
DateOrder = Literal["day_first", "month_first"]


class MappingSettings(Settings):
    records: JmesPath | None = None
    """The list of records, where one message or file holds many. The other paths start at each."""
    where: JmesPath | None = None
    """A condition, such as `type == 'chat'`. A log that doesn't meet it is skipped."""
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
    latency_seconds: JmesPath | None = None
    """How long the product took, in seconds."""
    latency_ms: JmesPath | None = None
    """How long the product took, in milliseconds."""
    input_tokens: JmesPath | None = None
    """The tokens that the product's models read."""
    output_tokens: JmesPath | None = None
    """The tokens that the product's models wrote."""
    cost_usd: JmesPath | None = None
    """What the output cost, in US dollars. Without it, the tokens are priced."""
    steps: JmesPath | None = None
    """How many steps the product took, or a list of them."""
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
    unit: Literal["call", "run"] = "run"
    """With `run`, the spans of a trace are joined, and only the final answer is judged. With
    `call`, each model call is judged."""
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
