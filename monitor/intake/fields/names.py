"""Says what a field holds, from its name: a usual one, or one that is made of the usual words.

Every name here is a plain name, so `botAnswer`, `bot_answer` and `Bot Answer` are the same.
"""

import re
from enum import StrEnum, auto
from functools import lru_cache

from monitor.intake.values import plain_names

INPUTS = plain_names(
    "input prompt question query task user_input user_message user_query user_prompt"
    " user_question input_text prompt_text"
)
OUTPUTS = plain_names(
    "output response answer completion reply actual_output final_response final_answer"
    " final_output output_text response_text completion_text generated_text generated_answer"
    " generation prediction assistant_message assistant_response assistant_reply bot_response"
    " bot_reply ai_response llm_response llm_output model_response model_output"
)
CONVERSATIONS = plain_names(
    "messages trajectory traj conversation conversations turns transcript contents"
)
# These count only where none of the above is there.
LESSER_INPUTS = plain_names("request request_body inputs model_input instruction message")
LESSER_OUTPUTS = plain_names(
    "response_body outputs result chunks stream_chunks response_chunks events stream"
)
INPUT_NAMES = frozenset(INPUTS + LESSER_INPUTS)
OUTPUT_NAMES = frozenset(OUTPUTS + LESSER_OUTPUTS)


class Holds(StrEnum):
    """Says what a field holds."""

    PREDICTION = auto()
    """The output, under a name that sets it apart from a right `answer` beside it."""
    MODELS_WORDS = auto()
    """The output, under a name that says who wrote it."""
    REPLY = auto()
    REPLY_AT_A_PINCH = auto()
    """The output if the log has no better one, as a preview is."""
    USERS_WORDS = auto()
    REQUEST = auto()
    REQUEST_AT_A_PINCH = auto()
    MODELS_TURN = auto()
    """Named for the speaker alone, so it is the output only beside the user's turn."""
    USERS_TURN = auto()
    PASSAGES = auto()
    RETRIEVAL = auto()
    """An object that may list passages."""
    REFERENCE = auto()
    TIME = auto()


_USER = "(user|human|customer|client|student|patient|visitor|caller|usuario)s?"
_SPEAKER = (
    r"(assistant|(chat)?bot|ai|agent|llm|model|rag|tutor|copilot|(chat)?gpt\d?o?|openai|claude"
    r"|gemini|llama\d?|mistral|ollama|deepseek|qwen)s?"
)
_MAKER = f"({_SPEAKER}|system|app|chat|pipeline)"
_MADE = "(generated|predicted|pred|gen|actual)"
_ASKED = (
    "(input|prompt|question|query|request|inquiry|instruction|utterance|pregunta|pergunta|consulta"
    "|frage|domanda|vraag|soru|pertanyaan|вопрос|запрос|问题|質問|질문)"
)
_ANSWERED = (
    "(output|response|resp|answer|ans|reply|completion|respuesta|resposta|antwort|risposta|r[eé]ponse"
    "|antwoord|cevap|jawaban|ответ|回答|回复|답변)"
)
_WORDS = "(message|msg|text|content|utterance|mensaje|mensagem)"
_AS_TEXT = "(text|txt|content|message|str|string|markdown)?"
_CUT = "(snippet|preview|excerpt)"
_RIGHT = "(expected|reference|ref|gold|golden|correct|true|ideal|target|groundtruth|gt)"
_FOUND = "(retrieved|retrieval|reranked|relevant|source|rag|top|topk|used|context|supporting)"
_PASSAGES = "(contexts?|chunks|docs|documents|passages|sources)"
_PATTERNS = {
    Holds.PREDICTION: f"{_MAKER}?{_MADE}({_ANSWERED}|text){_AS_TEXT}|{_MAKER}answer{_AS_TEXT}"
    f"|{_ANSWERED}generated|{_MAKER}?prediction",
    Holds.MODELS_WORDS: f"(final|full)?({_MAKER}(final)?{_ANSWERED}|{_SPEAKER}{_WORDS}){_AS_TEXT}"
    f"|({_ANSWERED}|{_WORDS})(from|by)?{_SPEAKER}",
    Holds.REPLY: f"(final|full|outputs?|response|result)?{_ANSWERED}{_AS_TEXT}",
    Holds.REPLY_AT_A_PINCH: f"{_MAKER}?(raw{_MAKER}?{_ANSWERED}{_AS_TEXT}|{_ANSWERED}({_CUT}|raw))"
    f"|{_MADE}",
    Holds.USERS_WORDS: f"(original|raw|last)?{_USER}({_ASKED}|{_WORDS}){_AS_TEXT}"
    f"|({_ASKED}|{_WORDS})(from|by)?{_USER}",
    Holds.REQUEST: f"(original|initial|test|eval|inputs?|request)?{_ASKED}({_AS_TEXT}|asked)",
    Holds.REQUEST_AT_A_PINCH: f"(raw|full|final|llm){_ASKED}|{_USER}?({_ASKED}|{_WORDS}){_CUT}"
    f"|{_WORDS}{_AS_TEXT}",
    Holds.MODELS_TURN: "assistant|(chat)?bot|ai|(chat)?gpt",
    Holds.USERS_TURN: _USER,
    Holds.PASSAGES: f"{_FOUND}?{_PASSAGES}(used|retrieved|texts?)?|retrieved(texts?|content)?",
    Holds.RETRIEVAL: "(retriev(al|er)|rerank(ing|er)?|rag|search)(results?|info|details)?",
    Holds.REFERENCE: f"{_RIGHT}{_ANSWERED}s?{_AS_TEXT}|truth|gold",
    Holds.TIME: "(request|start|log|event|created|creation)?(time|timestamp|ts|datetime|at)"
    "(utc|iso|ms)?|(started|asked)at",
}
_HOLDS = re.compile("|".join(f"(?P<{key}>{pattern})" for key, pattern in _PATTERNS.items()))
_LONGEST_NAME = 60
REPLIES = (Holds.PREDICTION, Holds.MODELS_WORDS, Holds.REPLY)
REQUESTS = (Holds.USERS_WORDS, Holds.REQUEST)


def holds(name: str) -> Holds | None:
    return _holds(name) if len(name) <= _LONGEST_NAME else None


@lru_cache(maxsize=4096)
def _holds(name: str) -> Holds | None:
    match = _HOLDS.fullmatch(re.sub("[.:'()]", "", name))
    return Holds(match.lastgroup) if match and match.lastgroup else None


def is_input(name: str) -> bool:
    return name in INPUTS or (name not in LESSER_INPUTS and holds(name) in REQUESTS)


def is_output(name: str) -> bool:
    return name in OUTPUTS or holds(name) in REPLIES
