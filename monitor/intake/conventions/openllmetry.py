"""Names the attributes of Traceloop's OpenLLMetry."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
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
