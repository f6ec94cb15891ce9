"""Builds pairs for preference training."""

from monitor.messages import Message, Record, Turn
from monitor.privacy.redaction import Redacted, RedactedText


class Preference(Message):
    prompt: str
    chosen: str
    rejected: str


def preference(record: Redacted, rival: RedactedText, *, rival_wins: bool) -> Preference:
    """Pair the record's output with a rival, under all that they both rested on.

    Without the context and the conversation in the prompt, training would reward guessing.
    """
    turns = [f"{turn.role}: {turn.content}" for turn in conversation(record)]
    task = turns if len(turns) > 1 else [record.input or ""]
    prompt = "\n\n".join([*record.context, *task])
    if rival_wins:
        return Preference(prompt=prompt, chosen=rival, rejected=record.output)
    return Preference(prompt=prompt, chosen=record.output, rejected=rival)


def conversation(record: Record) -> list[Turn]:
    """List the turns up to the input. Logs differ on whether `messages` includes it."""
    asked = [turn.content for turn in record.messages if turn.role == "user"]
    if not record.input or asked[-1:] == [record.input]:
        return record.messages
    return [*record.messages, Turn(role="user", content=record.input)]
