"""Builds traces as OpenInference and the GenAI conventions write them."""

import json

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

START = 1_789_000_000 * 10**9


def said(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def user(content):
    return {"role": "user", "content": content}


def calls(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return said(None, tool_calls=[{"type": "function", "function": function}])


def span(name, kind, start, end, *, parent="root", takes=None, gives=None, error=None, more=()):
    """A span whose id is made from its name, with times in seconds."""
    attributes = {"openinference.span.kind": kind, "input.value": takes, "output.value": gives}
    return {
        "name": name,
        "parent": None if name == parent else parent,
        "times": (START + start * 10**9, START + end * 10**9),
        "error": error,
        "attributes": {k: v for k, v in (attributes | dict(more)).items() if v is not None},
    }


def root(kind="CHAIN", **fields):
    return span("root", kind, 0, 100, **fields)


def chat(name, start, prompt, reply, **fields):
    more = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m-1",
        "gen_ai.input.messages": prompt and ([user(prompt)] if isinstance(prompt, str) else prompt),
        "gen_ai.output.messages": reply and [said(reply) if isinstance(reply, str) else reply],
    }
    return span(name, None, start, start + 1, **fields | {"more": more | fields.get("more", {})})


def span_id(name):
    return name.encode()[-8:].ljust(8, b".")


def export(*spans, trace=1, app="shop"):
    """Encode the spans of one trace as OTLP protobuf. Exports can be joined with `+`."""
    data = TracesData()
    group = data.resource_spans.add()
    group.resource.attributes.add(key="service.name").value.string_value = app
    scope = group.scope_spans.add()
    for each in spans:
        added = scope.spans.add(
            name=each["name"], trace_id=trace.to_bytes(16, "big"), span_id=span_id(each["name"])
        )
        added.parent_span_id = span_id(each["parent"]) if each["parent"] else b""
        added.start_time_unix_nano, added.end_time_unix_nano = each["times"]
        added.kind = 2 if each.get("is_server") else 0
        if each["error"] is not None:
            added.status.code, added.status.message = 2, each["error"]
        for key, value in each["attributes"].items():
            written = value if isinstance(value, str) else json.dumps(value)
            added.attributes.add(key=key).value.string_value = written
    return data.SerializeToString()


def rag_run(words):
    """Seven spans of about 2 KB each, as a graph that rewrites, retrieves and answers has."""
    asked, passage, answer = "When do you deliver to Norway?", words * 8, words * 3
    prompt = [{"role": "system", "content": passage}, user(asked)]
    state = {"messages": [user(asked)], "notes": words * 10}

    def step(name, kind, start, end, parent="root", more=(), **fields):
        notes = {f"langgraph_{key}": name * 3 for key in ("step", "path", "triggers", "checkpoint")}
        metadata = {"prompt_version": "v1", "tenant": "acme", "thread_id": "s-1"}
        metadata |= notes | {"langgraph_node": name} if name != "root" else {}
        more = {"session.id": "s-1", "user.id": "u-1", "metadata": metadata, **dict(more)}
        more |= {f"{side}.mime_type": "application/json" for side in ("input", "output")}
        return span(name, kind, start, end, parent=parent, more=more, **fields)

    def call(name, start, parent, prompt, reply):
        more = {"llm.model_name": "m-1", "llm.invocation_parameters": {"temperature": 0}}
        more |= {f"llm.token_count.{key}": 80 for key in ("prompt", "completion", "total")}
        for side, messages in (("input", prompt), ("output", [said(reply)])):
            for number, message in enumerate(messages):
                more |= {f"llm.{side}_messages.{number}.message.{k}": v for k, v in message.items()}
        gives = {"generations": [[{"text": reply, "usage": words * 8}]]}
        return step(name, "LLM", start, start + 1, parent, more, takes=prompt, gives=gives)

    found = {"retrieval.documents.0.document.content": passage}
    return [
        call("query", 1, "rewrite", [user(asked)], "delivery norway"),
        step("rewrite", "CHAIN", 1, 2, takes=state, gives=state),
        step("search", "RETRIEVER", 3, 4, "retrieve", found, gives={"documents": [passage]}),
        step("retrieve", "CHAIN", 3, 4, takes=state, gives=state),
        call("answer", 5, "generate", prompt, answer),
        step("generate", "CHAIN", 5, 6, takes=state, gives=state),
        step("root", "CHAIN", 0, 7, takes=state, gives={"messages": [user(asked), said(answer)]}),
    ]
