"""Finds the answer that a run gave its user, or why there is none."""

from dataclasses import dataclass, field
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats import contents
from monitor.intake.formats.opening import taken_from
from monitor.intake.formats.outer import answer_of, is_placeholder, request_of, texts_in
from monitor.intake.formats.parsed import Item, PartialRecord, skipped
from monitor.intake.formats.whole import is_output_encoded, whole_output
from monitor.intake.runs.steps import Node
from monitor.intake.runs.tree import Tree
from monitor.intake.values import as_object, text, unpacked
from monitor.messages import ToolCall

OUTPUT_TOOLS = ("final_result", "final_answer", "final_output")
"""Some agent frameworks have the model call a tool of such a name to give its answer."""
_CALLS_SEARCHED = 8  # How many of the last model calls may have written the answer.


@dataclass
class RunAnswer:
    source: Node
    """The span that gave the answer, or that failed to."""
    output: str = ""
    open_calls: list[ToolCall] = field(default_factory=list)
    """The tools that the last reply calls."""
    call: Node | None = None
    """The model call whose prompt shows how the answer came about."""
    reply: PartialRecord = field(default_factory=dict)
    logged_output: str | None = None
    """The text that the output was taken from, if the model may have written all of it."""


class AnswerFinder:
    """Trusts what the outermost span returned, and else the last model call."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._work = tree.main("model", "tool", "retriever", "agent", "chain")
        self.calls = [node for node in self._work if node.kind == "model"]
        self._latest = sorted(self.calls, key=_by_end, reverse=True)[:_CALLS_SEARCHED]
        self._replies: dict[str, Item] = {}

    def find(self) -> RunAnswer:
        """Return the answer, with no output if the run visibly gave none, or raise Skipped."""
        last = self._last_call()
        for node in self._around(last):
            if answer := self._returned_by(node, last):
                answer.logged_output = self._text_returned(node) or answer.logged_output
                return answer
            if node.error is not None:
                if not self._tree.has_ended:  # Its caller may have tried again.
                    raise skipped("incomplete_run")
                return RunAnswer(node, call=last)
        if last is None:
            for node in self._around(None):
                if returned := self._text_returned(node):
                    return RunAnswer(node, returned)
            has_output = any(whole_output(node) is not None for node in self._around(None))
            reason = "reply_not_found" if has_output else "content_capture_off"
            raise skipped(reason if self._tree.has_ended else "incomplete_run")
        return self._replied_by(last)

    def _last_call(self) -> Node | None:
        """Choose the last model call. Of two spans for one call, only one may have its text."""
        if not self._latest:
            return None
        last = self._latest[0]
        same = (call for call in self._latest if call is last or _encloses(last, call))
        return next((call for call in same if isinstance(self._reply(call), dict)), last)

    def _around(self, last: Node | None) -> list[Node]:
        """List the spans that could have returned the answer, outermost first."""
        if last:
            return [node for node in self._tree.ancestors(last) if node.kind != "model"]
        for node in sorted(self._tree.main("agent", "trace", "chain"), key=_by_end, reverse=True):
            if node.kind == "agent" or _stands_for_an_agent(node) or self._is_whole_log(node):
                return [*self._tree.ancestors(node), node]
        is_waiting = not self._tree.has_ended and any(node.kind for node in self._tree.nodes)
        raise skipped("incomplete_run" if is_waiting else "not_a_model_call")

    def _is_whole_log(self, node: Node) -> bool:
        """Detect a platform's trace that is logged with its output and no steps."""
        is_alone = node.kind == "trace" and len(self._tree.nodes) == 1
        return is_alone and whole_output(node) is not None

    def _returned_by(self, node: Node, last: Node | None) -> RunAnswer | None:
        # A step that others followed returned something for them, not for the user.
        if (not node.attributes and not node.events) or self._work_after(node):
            return None
        value = unpacked(whole_output(node))
        if isinstance(value, dict) and last and value in self._structured(last):
            return self._answer(node, {"output": text(value)}, last)
        if (found := answer_of(node)) and (found["output"] or found.get("tool_calls")):
            is_error = node.error and node.error in found["output"]
            return None if is_error else self._answer(node, found, last)
        if node.error is not None or not isinstance(value, dict | list) or not value:
            return None
        held = {words.strip() for words in texts_in(value)} - {""}
        if call := next((c for c in self._latest if self._written(c).strip() in held), None):
            written = taken_from(self._written(call), {"output": self._said(call)})
            return self._answer(node, written, call)
        if call := next((c for c in self._latest if self._said(c).strip() in held), None):
            return self._answer(node, {"output": self._said(call)}, call)
        # An object that holds none of the model's prose is a receipt, such as {"sent": true}.
        is_structured = self._structured(last) if last else node.kind in ("agent", "trace")
        return self._answer(node, {"output": text(value)}, last) if is_structured else None

    def _text_returned(self, node: Node) -> str | None:
        """Return a span's output if it is the model's own text, or if nothing shows it isn't."""
        returned = whole_output(node)
        if not isinstance(returned, str) or is_placeholder(returned):
            return None
        if not self._latest:
            return None if is_output_encoded(node) else returned
        written = (self._written(call).strip() for call in self._latest)
        return returned if returned.strip() in written else None

    def _replied_by(self, call: Node) -> RunAnswer:
        later = self._work_after(call)
        reply = self._reply(call)
        failed = next((node for node in [*later[::-1], call] if node.error is not None), None)
        is_final = isinstance(reply, dict) and not _open_calls(reply) and not later
        if not self._tree.has_ended and not is_final:
            raise skipped("incomplete_run")
        is_blocked = isinstance(reply, RecordError) and reply.reason == "failed_call"
        if failed or is_blocked:
            return RunAnswer(failed or call, call=call)
        if isinstance(reply, RecordError):
            raise skipped(reply.reason if call.ended else "incomplete_run")
        return self._answer(call, reply, call)

    def _answer(self, source: Node, found: PartialRecord, last: Node | None) -> RunAnswer:
        output = found["output"]
        for call in found.get("tool_calls", []):
            if call.name.startswith(OUTPUT_TOOLS):
                only = [*as_object(call.arguments).values()]
                is_words = not call.name.startswith("final_result") and len(only) == 1
                output = text(only[0]) if is_words else call.arguments
        same = (call for call in self._latest if output and self._said(call) == output)
        writer = last if source is last else next(same, last)
        reply = self._reply(writer) if writer else None
        known = reply if isinstance(reply, dict) else {}
        logged = found.get("logged_output") or found["output"] or None
        return RunAnswer(source, output, _open_calls(found), writer, known, logged)

    def _work_after(self, node: Node) -> list[Node]:
        """List the model calls, tools, retrievals and failed steps that began after a span."""
        if not ((node.ended and node.parent_id) or node.kind == "model") or node.end <= node.start:
            return []
        return [
            other
            for other in self._work
            if other.start >= node.end
            and (other.kind not in ("agent", "chain") or other.error is not None)
        ]

    def _reply(self, call: Node) -> Item:
        if call.span_id not in self._replies:
            self._replies[call.span_id] = _first_reply(call)
        return self._replies[call.span_id]

    def _said(self, call: Node) -> str:
        reply = self._reply(call)
        return reply["output"] if isinstance(reply, dict) else ""

    def _written(self, call: Node) -> str:
        """Return all of a reply's text, with whatever `_said` leaves out of it."""
        reply = self._reply(call)
        return text(reply.get("logged_output", reply["output"])) if isinstance(reply, dict) else ""

    def _structured(self, call: Node) -> list[Any]:
        """List the JSON objects that a model wrote, as its reply or as a tool's arguments."""
        reply = self._reply(call)
        calls = reply.get("tool_calls", []) if isinstance(reply, dict) else []
        written = [self._said(call), *(one.arguments for one in calls)]
        return [value for value in map(unpacked, written) if not isinstance(value, str)]


def _first_reply(call: Node) -> Item:
    if call.error is not None:
        return skipped("failed_call")
    if contents.cut_off(call) not in (None, "gen_ai.input.messages"):
        return skipped("truncated")
    if not (items := contents.replies(call)):
        return skipped(contents.why_no_reply(call, contents.asked(call)))
    return items[0]


def _open_calls(reply: PartialRecord) -> list[ToolCall]:
    """List the calls of a reply that the application had still to carry out."""
    calls = [] if reply.get("tool_turns") else reply.get("tool_calls", [])
    return [call for call in calls if not call.name.startswith(OUTPUT_TOOLS)]


def _stands_for_an_agent(node: Node) -> bool:
    """Detect a request to the product whose model calls were not traced, or were never reached."""
    request = request_of(node) or {}
    if node.kind == "trace" and answer_of(node):
        return True
    return bool(request.get("messages")) and (node.error is not None or bool(answer_of(node)))


def _by_end(node: Node) -> tuple[int, int]:
    return node.end, -node.start


def _encloses(outer: Node, inner: Node) -> bool:
    return inner.parent_id == outer.span_id or outer.start <= inner.start < inner.end <= outer.end
