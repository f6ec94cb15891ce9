"""Joins the steps of one trace into the Record of its run."""

from collections.abc import Iterable
from typing import Any

from monitor.errors import RecordError, Skipped
from monitor.intake.formats import contents
from monitor.intake.formats.genai import MAX_PASSAGES
from monitor.intake.formats.outer import request_of
from monitor.intake.formats.parsed import TOO_LARGE_TO_LOG, WRONG_SHAPE, PartialRecord, skipped
from monitor.intake.formats.providers import WITHHELD
from monitor.intake.formats.whole import whole_input
from monitor.intake.runs.answer import AnswerFinder, RunAnswer
from monitor.intake.runs.steps import Node, Step
from monitor.intake.runs.tools import ToolUse, tool_name, tool_uses
from monitor.intake.runs.tree import Tree
from monitor.intake.times import parse_timestamp
from monitor.intake.values import text
from monitor.messages import Record, StepError, Turn

_MAX_ERRORS = 20


def assemble_run(steps: Iterable[Step], incomplete: bool = False) -> Record:
    """Make the Record of a run, or raise Skipped. The order of the steps makes no difference.

    `incomplete` says that a limit closed the run while steps may still have been on their way.
    """
    steps = list(steps)
    try:
        tree = Tree(steps)
        fields = _fields(tree, incomplete)
        if mapping := steps[0].mapping:
            mapping.add_run_details(fields, [node.mapped for node in tree.outermost_first()])
        fields["app"] = fields["app"] or steps[0].default_app
        fields["timestamp"] = parse_timestamp(fields["timestamp"])
        return Record.model_validate(fields)
    except Skipped:
        raise
    except (*WRONG_SHAPE, RecordError, RecursionError):
        raise skipped("reply_not_found") from None


def _fields(tree: Tree, incomplete: bool) -> PartialRecord:
    finder = AnswerFinder(tree)
    answer = finder.find()
    outermost = tree.outermost_first()
    prompt = _asked(answer.call)
    request = _request(tree, answer, finder.calls, prompt)
    errors = _errors(tree)
    if not answer.output:
        if incomplete:
            raise skipped("incomplete_run")
        # Where no text is captured, the runs that succeed are skipped. So must those that fail be.
        if not request.get("input"):
            raise skipped("content_capture_off")
        if not (errors or answer.open_calls):
            errors = [StepError(step=answer.source.name, message="It ended with no answer.")]
    turns: list[Turn] = prompt.get("messages") or request.get("messages") or []
    asked_at = max((n + 1 for n, turn in enumerate(turns) if turn.role == "user"), default=0)
    last_turns = answer.reply.get("tool_turns") or [
        Turn(role="assistant", tool_calls=answer.open_calls)
    ]
    uses = tool_uses(_tool_spans(tree), [*turns[asked_at:], *last_turns])
    opening = turns[:asked_at] if asked_at else [turn for turn in turns if turn.role == "system"]
    if uses and not asked_at and request.get("input"):
        opening.append(Turn(role="user", content=request["input"]))
    told = (
        uses
        if opening[-1:] and opening[-1].content == request.get("input")
        else _new(uses, opening)
    )
    passages = [passage for node in tree.nodes for passage in node.passages]
    passages += prompt.get("context") or request.get("context") or []
    closest = [answer.call or answer.source, *outermost]
    return {
        "unit": "run",
        "id": outermost[0].trace_id,
        "trace_id": outermost[0].trace_id or None,
        "span_id": answer.source.span_id or None,
        "span_name": outermost[0].name or None,
        "timestamp": next((node.start for node in tree.nodes if node.start), None),
        "input": request.get("input"),
        "output": answer.output,
        "logged_output": None if answer.logged_output == answer.output else answer.logged_output,
        "messages": opening + [turn for use in told for turn in use.turns()],
        "context": list(dict.fromkeys(passages))[-MAX_PASSAGES:],
        "tool_calls": [use.call for use in uses],
        "errors": errors,
        "incomplete": incomplete,
        "app": _label(closest, "app"),
        "model": _label(closest[:1], "model") or answer.reply.get("model") or prompt.get("model"),
        "session_id": _label(outermost, "session_id"),
        "user_id": _label(outermost, "user_id"),
        "tags": {name: tag for node in outermost[::-1] for name, tag in node.tags.items()},
    }


def _new(uses: list[ToolUse], turns: list[Turn]) -> list[ToolUse]:
    """Leave out the results that the turns show already, as when an agent prompts itself again."""
    shown = {turn.content for turn in turns if turn.role == "tool"}
    return [use for use in uses if use.result not in shown]


def _asked(call: Node | None) -> PartialRecord:
    if call is None or contents.is_broken_json(call.attributes.get("gen_ai.input.messages")):
        return {}
    asked = contents.asked(call)
    words = asked.get("input") or ""
    return {} if words in (*WITHHELD, TOO_LARGE_TO_LOG) else asked


def _request(
    tree: Tree, answer: RunAnswer, calls: list[Node], prompt: PartialRecord
) -> PartialRecord:
    """Find the user's request: what the outermost span took, or else the first model call."""
    first = calls[0] if calls else answer.source
    around = [node for node in (*tree.ancestors(first), first) if node.kind != "model"]
    if found := next(filter(None, map(request_of, around)), None):
        return found
    opening = next(filter(None, (prompt if c is answer.call else _asked(c) for c in calls[:3])), {})
    # A first call may wrap the request in instructions, such as to rewrite it as a query.
    is_wrapped = prompt.get("input") and prompt["input"] in (opening.get("input") or "")
    if found := prompt if is_wrapped or not opening.get("input") else opening:
        return found
    logged = next(filter(None, map(whole_input, around)), None)
    return {} if logged is None or logged in WITHHELD else {"input": text(logged)}


def _tool_spans(tree: Tree) -> list[Node]:
    """List the tools' spans. Where two instrumentations nest, the outer one stands for both."""
    return [
        node
        for node in tree.nodes
        if node.kind == "tool"
        and not any(
            outer.kind == "tool" and tool_name(outer) == tool_name(node)
            for outer in tree.ancestors(node)[-1:]
        )
    ]


def _errors(tree: Tree) -> list[StepError]:
    """List each failure once, at the step where it arose rather than each that it passed."""
    failed = [node for node in tree.nodes if node.error is not None]
    passed_on = {
        outer.span_id
        for node in failed
        for outer in tree.ancestors(node)
        if (outer.error is not None and (node.error or "") in outer.error) or outer.error == ""
    }
    errors = dict.fromkeys(
        (tool_name(node) if node.kind == "tool" else node.name, node.error or "")
        for node in failed
        if node.span_id not in passed_on and not _was_retried(tree, node)
    )
    return [StepError(step=step, message=message) for step, message in errors][-_MAX_ERRORS:]


def _was_retried(tree: Tree, node: Node) -> bool:
    """Detect a failed HTTP request inside a model call that then succeeded."""
    around = tree.ancestors(node)
    return not node.kind and any(one.kind == "model" and one.error is None for one in around[-1:])


def _label(nodes: list[Node], name: str) -> Any:
    return next((node.labels[name] for node in nodes if name in node.labels), None)
