"""Names the attributes of Logfire and Pydantic AI."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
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
