"""Names the attributes of Vercel's AI SDK."""

from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.spans import SpanKind
from monitor.intake.values import Fields, text


def _kind(attributes: Fields) -> SpanKind | None:
    operation = text(attributes.get("ai.operationId"))
    if not operation:
        return None
    if operation.startswith("ai.embed"):
        return SpanKind.EMBEDDING
    if operation.endswith((".doGenerate", ".doStream")):
        return SpanKind.MODEL
    return SpanKind.TOOL if operation == "ai.toolCall" else SpanKind.AGENT


VOCABULARY = Vocabulary(
    kind_rules=(_kind,),
    usage={
        "ai.usage.promptTokens": "prompt_tokens",
        "ai.usage.inputTokens": "prompt_tokens",
        "ai.usage.completionTokens": "output_tokens",
        "ai.usage.outputTokens": "output_tokens",
        "ai.usage.cachedInputTokens": "cached_tokens",
    },
    response_id=("ai.response.id",),
    tag_list={"ai.settings.context.tags": 30, "ai.telemetry.metadata.tags": 40},
    metadata_prefixes=(
        "ai.telemetry.metadata.",
        "ai.settings.context.",
        "ai.settings.runtimeContext.",
    ),
    reply_tool_calls=("ai.response.toolCalls",),
    final_answer={"ai.response.object": 20},
    whole_input={"ai.prompt.messages": 20, "ai.prompt": 90},
    whole_output={"ai.response.text": 20, "ai.response.object": 30},
    json_prefixes=("ai.prompt",),
    tool_name={"ai.toolCall.name": 30},
    tool_input={"ai.toolCall.args": 30, "ai.toolCall.input": 40},
    tool_output={"ai.toolCall.result": 30, "ai.toolCall.output": 40},
    unsplit_patterns=(r"ai\..*",),
)
