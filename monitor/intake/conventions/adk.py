"""Names the attributes of Google's Agent Development Kit."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    session={"gcp.vertex.agent.session_id": 50},
    whole_input={"gcp.vertex.agent.llm_request": 50},
    whole_output={"gcp.vertex.agent.llm_response": 60},
    json_prefixes=("gcp.",),
    tool_input={"gcp.vertex.agent.tool_call_args": 20},
    tool_output={"gcp.vertex.agent.tool_response": 20},
)
