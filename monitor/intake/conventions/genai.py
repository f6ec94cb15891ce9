"""Names the attributes and events of OpenTelemetry's own conventions, above all GenAI's."""

from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.values import Fields, is_true, text

PREFIX = "gen_ai."
OPERATION = "gen_ai.operation.name"
INPUT = "gen_ai.input.messages"
OUTPUT = "gen_ai.output.messages"
DOCUMENTS = "gen_ai.retrieval.documents"
RESPONSE_ID = "gen_ai.response.id"
_STREAM = "gen_ai.request.stream"
_FINISH_REASONS = "gen_ai.response.finish_reasons"


def _stream(attributes: Fields) -> bool | None:
    """OpenTelemetry's own libraries write "error" for a finish reason that never came."""
    if not is_true(attributes.get(_STREAM)):
        return None
    return "error" in text(attributes.get(_FINISH_REASONS))


VOCABULARY = Vocabulary(
    usage={
        "gen_ai.usage.prompt_tokens": "prompt_tokens",
        "gen_ai.usage.input_tokens": "prompt_tokens",
        "gen_ai.usage.completion_tokens": "output_tokens",
        "gen_ai.usage.output_tokens": "output_tokens",
        "gen_ai.usage.cache_read.input_tokens": "cache_read_input_tokens",
        "gen_ai.usage.cache_creation.input_tokens": "cache_creation_input_tokens",
        "gen_ai.usage.cost": "cost_usd",
    },
    response_id=(RESPONSE_ID,),
    finish_reasons=(_FINISH_REASONS, "gen_ai.response.finish_reason"),
    stream_marks=(_STREAM,),
    stream_rules=(_stream,),
    kind={OPERATION: 20},
    open_kind=(OPERATION,),
    model_marks=("gen_ai.request.model", OUTPUT),
    tool_marks=("gen_ai.tool.name",),
    call_marks=(OPERATION,),
    model={"gen_ai.response.model": 10, "gen_ai.request.model": 30},
    answering_model=("gen_ai.response.model",),
    session={"gen_ai.conversation.id": 10, "session.id": 20},
    user={"user.id": 10, "enduser.id": 20, "gen_ai.user.id": 40, "gen_ai.request.user": 50},
    environment={"deployment.environment.name": 20, "deployment.environment": 30},
    service_version={"service.version": 10},
    prompt_version={"gen_ai.prompt.version": 10},
    input_messages=(INPUT,),
    output_messages=(OUTPUT,),
    system=("gen_ai.system_instructions",),
    reply_marks=(OUTPUT,),
    elsewhere_suffixes=("messages_ref", "messages.ref"),
    whole_input={"gen_ai.prompt": 10, "gen_ai.input": 110},
    whole_output={"gen_ai.completion": 10, "gen_ai.output": 110},
    line_prefixes=(PREFIX,),
    tool_name={"gen_ai.tool.name": 10},
    tool_input={"gen_ai.tool.call.arguments": 10, "gen_ai.tool.args": 60},
    tool_output={"gen_ai.tool.call.result": 10},
    tool_span_prefixes=("execute_tool ",),
    documents=(DOCUMENTS,),
    event_prefixes=(PREFIX,),
    attribute_events=("gen_ai.content.", "gen_ai.client.inference."),
    prompt_events={
        "gen_ai.system.message": "system",
        "gen_ai.user.message": "user",
        "gen_ai.assistant.message": "assistant",
        "gen_ai.tool.message": "tool",
    },
    reply_events=("gen_ai.choice",),
    tool_input_events=("gen_ai.tool.message",),
    event_body=("gen_ai.event.content",),
    unsplit_patterns=(r"gen_ai\..*(messages|instructions|arguments|result|documents)",),
)
