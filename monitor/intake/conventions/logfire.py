"""Names the attributes of Logfire and Pydantic AI."""

from monitor.intake.conventions import genai
from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.values import Fields, text

_TEMPLATE = "logfire.msg_template"


def _stream(attributes: Fields) -> bool | None:
    """A stream's reply is a log of its own. Older releases wrote no messages and no reason."""
    if not text(attributes.get(_TEMPLATE)).startswith("streaming response from"):
        return None
    return genai.OUTPUT in attributes and genai.RESPONSE_ID in attributes


VOCABULARY = Vocabulary(
    usage={
        "gen_ai.aggregated_usage.input_tokens": "prompt_tokens",
        "gen_ai.aggregated_usage.output_tokens": "output_tokens",
        "operation.cost": "cost_usd",
    },
    stream_marks=(_TEMPLATE,),
    stream_rules=(_stream,),
    agent_marks=("agent_name",),
    final_answer={"final_result": 10},
    whole_input={"request_data": 100},
    whole_output={"response_data": 100},
    json_prefixes=("request_", "response_"),
    tool_input={"tool_arguments": 50},
    tool_output={"tool_response": 50},
    tool_span_prefixes=("running tool: ",),
    event_list=("events",),
    unsplit_patterns=("events",),
)
