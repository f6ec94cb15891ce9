"""Defines the Vocabulary, in which a tracing vendor's attribute names are data."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from monitor.intake.spans import Span, SpanKind
from monitor.intake.values import Fields

Ranked = dict[str, int]
"""Attribute names, each with its rank among all vendors'. Of a span's, the lowest rank wins."""
Names = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """Says what one vendor calls each thing in a span. It lists only what the vendor has."""

    # What the span did
    kind: Ranked = field(default_factory=dict)
    open_kind: Names = ()
    """Those of `kind` in which a library may name an operation of its own."""
    kind_rules: tuple[Callable[[Fields], SpanKind | None], ...] = ()
    """Each tells the kind from the attributes, where none of `kind` is there."""
    model_marks: Names = ()
    """Failing those, these show a model call, and the next two a tool and an agent."""
    tool_marks: Names = ()
    agent_marks: Names = ()
    call_marks: Names = ()
    """These show that an agent's span holds a reply."""

    # Labels
    model: Ranked = field(default_factory=dict)
    answering_model: Names = ()
    """This counts for more than the model that a response's body names."""
    session: Ranked = field(default_factory=dict)
    user: Ranked = field(default_factory=dict)
    environment: Ranked = field(default_factory=dict)
    release: Ranked = field(default_factory=dict)
    service_version: Ranked = field(default_factory=dict)
    prompt_version: Ranked = field(default_factory=dict)
    tag_list: Ranked = field(default_factory=dict)
    metadata_object: Names = ()
    metadata_prefixes: Names = ()
    metadata_session: Names = ()
    """Keys within the metadata, as are the next three."""
    metadata_user: Names = ()
    metadata_graph_node: Names = ()
    metadata_notes: Names = ()
    """Prefixes of the SDK's own notes, which are no tags of a run."""
    handovers: Names = ()
    """Exceptions that hand over to a person or to another agent, and are no failure."""

    # What a model call spent, and how it ended
    usage: dict[str, str] = field(default_factory=dict)
    """What a flat log would call each figure, by the attribute's name."""
    response_id: Names = ()
    finish_reasons: Names = ()
    stream_marks: Names = ()
    """Without one of these, no stream rule is asked."""
    stream_rules: tuple[Callable[[Fields], bool | None], ...] = ()
    """For a streamed call, each says whether its library logs a finish reason. Else it is None."""

    # Messages
    input_messages: Names = ()
    output_messages: Names = ()
    system: Names = ()
    flat_input_messages: Ranked = field(default_factory=dict)
    """Prefixes of lists that are flattened into `prefix.0.name`, as are the next three."""
    flat_prompts: Names = ()
    flat_output_messages: Ranked = field(default_factory=dict)
    flat_choices: Names = ()
    flat_fillers: Names = ()
    """Parts of a flattened name that only repeat the kind of thing."""
    reply_marks: Names = ()
    """With one of these, no attribute of an unknown name is kept as a possible reply."""
    reply_tool_calls: Names = ()
    final_answer: Ranked = field(default_factory=dict)
    elsewhere_suffixes: Names = ()
    """These end the name of an attribute that only points to the text."""
    repeat_rules: tuple[Callable[[Span], list[str]], ...] = ()
    """Each names the attributes of a model call that only repeat its messages."""

    # An input or an output that is logged as one value
    whole_input: Ranked = field(default_factory=dict)
    whole_output: Ranked = field(default_factory=dict)
    trace_input: Names = ()
    """The input of the whole trace, which counts first on a span that is no model call."""
    trace_output: Names = ()
    input_type: Names = ()
    """The attribute that holds the input's media type."""
    output_type: Names = ()
    typed_output: Names = ()
    """The attribute that `output_type` describes."""
    variables: Names = ()
    """These always hold an object of named values."""
    quoted_prefixes: Names = ()
    """The SDK writes these values as JSON even when they are plain text."""
    json_prefixes: Names = ()
    """Text is never written into these as it is."""
    line_prefixes: Names = ()
    """In these, a list of strings is the lines of one text."""

    # Tools and retrieval
    tool_name: Ranked = field(default_factory=dict)
    tool_input: Ranked = field(default_factory=dict)
    tool_output: Ranked = field(default_factory=dict)
    tool_span_prefixes: Names = ()
    """These stand before the tool's name in the name of its span."""
    documents: Names = ()
    flat_documents: Names = ()
    event_document: Names = ()

    # Events
    event_prefixes: Names = ()
    """Events with such a name may hold text."""
    attribute_events: Names = ()
    """Prefixes of the events whose attributes count as the span's own."""
    prompt_events: dict[str, str] = field(default_factory=dict)
    """The role of the message that each event holds, by the event's name."""
    reply_events: Names = ()
    tool_input_events: Names = ()
    event_body: Names = ()
    event_list: Names = ()
    """An attribute that lists the span's events."""
    event_rules: tuple[Callable[[Span], Fields], ...] = ()
    """Each gives the attributes that a span's events stand for."""
    log_rules: tuple[Callable[[str], Fields | None], ...] = ()
    """Each gives the attributes of a model call that a line of the application's log holds."""

    # Exports that nest a span's attributes
    kind_column: Names = ()
    """The attribute that an export's `span_kind` stands for."""
    nested_lists: Names = ()
    """An export may write these lists as JSON in a string."""
    unsplit_patterns: Names = ()
    """In the attributes that match, a list or an object is one value, not more attributes."""


def merged(vocabularies: list[Vocabulary]) -> Vocabulary:
    """Join vocabularies into one, in which ranked names are in the order of their ranks."""
    joined: dict[str, Any] = {}
    for entry in dataclasses.fields(Vocabulary):
        parts = [getattr(vocabulary, entry.name) for vocabulary in vocabularies]
        if entry.default == ():
            joined[entry.name] = tuple(chain.from_iterable(parts))
        else:
            pairs = chain.from_iterable(part.items() for part in parts)
            joined[entry.name] = dict(sorted(pairs, key=lambda pair: pair[1]))
    return Vocabulary(**joined)
