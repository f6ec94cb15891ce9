"""Names the attributes of OpenInference, which Arize and Phoenix use."""

from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.spans import Span
from monitor.intake.values import Fields, as_object, text

INPUT = "input.value"
OUTPUT = "output.value"
_SETTINGS = "llm.invocation_parameters"
_FIRST_INPUT = "llm.input_messages.0.message.role"
_FIRST_OUTPUT = "llm.output_messages.0.message.role"


def _repeated(span: Span) -> list[str]:
    """Name the whole values that say no more than the flattened messages beside them."""
    attributes = span.attributes
    names = []
    if _FIRST_INPUT in attributes and not span.dropped_attributes:
        names.append(INPUT)
    if _FIRST_OUTPUT in attributes and '"response"' not in text(attributes.get(OUTPUT)):
        names.append(OUTPUT)
    return names


def _stream(attributes: Fields) -> bool | None:
    """The provider's own chunks are logged joined, with the finish reason if one came."""
    settings = text(attributes.get(_SETTINGS))
    is_flattened = attributes.get(f"{_SETTINGS}.stream") is True
    if not (is_flattened or ('"stream"' in settings and as_object(settings).get("stream"))):
        return None
    body = as_object(attributes.get(OUTPUT))
    return "choices" in body and not body.get("usage")


VOCABULARY = Vocabulary(
    usage={
        "llm.token_count.prompt": "prompt_tokens",
        "llm.token_count.completion": "output_tokens",
        "llm.token_count.prompt_details.cache_read": "cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_write": "cache_creation_input_tokens",
        "llm.cost.total": "cost_usd",
    },
    finish_reasons=("llm.finish_reason",),
    stream_marks=(_SETTINGS, f"{_SETTINGS}.stream"),
    stream_rules=(_stream,),
    kind={"openinference.span.kind": 10},
    model_marks=(_FIRST_OUTPUT,),
    call_marks=("llm.model_name", _FIRST_OUTPUT),
    model={"llm.model_name": 20},
    prompt_version={"llm.prompt_template.version": 30},
    tag_list={"tag.tags": 10},
    metadata_object=("metadata",),
    flat_input_messages={"llm.input_messages.": 20},
    flat_prompts=("llm.prompts.",),
    flat_output_messages={"llm.output_messages.": 20},
    flat_choices=("llm.choices.",),
    flat_fillers=("message", "message_content", "tool_call", "document", "prompt", "completion"),
    reply_marks=(_FIRST_OUTPUT,),
    repeat_rules=(_repeated,),
    whole_input={INPUT: 40},
    whole_output={OUTPUT: 50},
    input_type=("input.mime_type",),
    output_type=("output.mime_type",),
    typed_output=(OUTPUT,),
    tool_name={"tool.name": 20},
    flat_documents=("retrieval.documents.",),
    kind_column=("openinference.span.kind",),
    nested_lists=("llm.input_messages", "llm.output_messages", "retrieval.documents"),
    unsplit_patterns=("metadata", r"(in|out)put\.value"),
)
