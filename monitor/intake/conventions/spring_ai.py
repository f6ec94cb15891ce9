"""Names the attributes of Spring AI, and the log lines that hold its text."""

from monitor.intake.conventions import genai
from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.values import Fields

_PROMPT = "Chat Model Prompt Content:\n"
_COMPLETION = "Chat Model Completion:\n"


def _from_log_line(line: str) -> Fields | None:
    if line.startswith(_PROMPT):
        # The roles are not logged. A tool's result is an empty text, so the user's is the last.
        texts = _listed(line.removeprefix(_PROMPT))
        earlier = [{"role": "system", "content": words} for words in texts[:-1]]
        return {genai.INPUT: earlier + [{"role": "user", "content": words} for words in texts[-1:]]}
    if line.startswith(_COMPLETION):
        # Several choices are rare, and a reply that holds the separator must stay whole.
        words = '", "'.join(_listed(line.removeprefix(_COMPLETION)))
        return {genai.OUTPUT: [{"role": "assistant", "content": words}] if words else []}
    return None


def _listed(written: str) -> list[str]:
    """Split `["a", "b"]`, in which nothing is escaped."""
    inside = written.strip().removeprefix('["').removesuffix('"]')
    return [] if inside == "[]" else [words for words in inside.split('", "') if words]


VOCABULARY = Vocabulary(
    kind={"spring.ai.kind": 15},
    session={"spring.ai.chat.client.conversation.id": 60},
    tool_name={"spring.ai.tool.definition.name": 25},
    tool_input={"spring.ai.tool.call.arguments": 45},
    tool_output={"spring.ai.tool.call.result": 45},
    log_rules=(_from_log_line,),
)
