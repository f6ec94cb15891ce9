"""Names the attributes of Traceloop's OpenLLMetry."""

from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.values import Fields, first, is_true, text

_STREAM = ("gen_ai.is_streaming", "llm.is_streaming")


def _stream(attributes: Fields) -> bool | None:
    """Of its libraries, only the one for OpenAI is sure to log a finish reason."""
    if not is_true(first(attributes, *_STREAM)):
        return None
    provider = text(first(attributes, "gen_ai.provider.name", "gen_ai.system"))
    return "gen_ai.openai.api_base" in attributes or provider.lower() == "openai"


VOCABULARY = Vocabulary(
    usage={
        "gen_ai.usage.cache_read_input_tokens": "cache_read_input_tokens",
        "gen_ai.usage.cache_creation_input_tokens": "cache_creation_input_tokens",
    },
    finish_reasons=("gen_ai.completion.0.finish_reason", "llm.response.finish_reason"),
    stream_marks=_STREAM,
    stream_rules=(_stream,),
    kind={"llm.request.type": 30, "traceloop.span.kind": 70},
    model_marks=("gen_ai.completion.0.content",),
    session={"traceloop.association.properties.session_id": 40},
    metadata_prefixes=("traceloop.association.properties.",),
    flat_input_messages={"gen_ai.prompt.": 10},
    flat_output_messages={"gen_ai.completion.": 10},
    whole_input={"traceloop.entity.input": 80},
    whole_output={"traceloop.entity.output": 90},
    quoted_prefixes=("traceloop.",),
    json_prefixes=("traceloop.",),
    tool_name={"traceloop.entity.name": 40},
    event_document=("db.query.result.document",),
)
