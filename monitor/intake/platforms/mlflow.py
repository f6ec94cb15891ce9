"""Reads an MLflow trace, whose `info` holds the labels of all its spans."""

from monitor.intake.containers.span_list import listed_spans
from monitor.intake.parsed import Read, Traced
from monitor.intake.values import Fields, as_object, first, text, unpacked

_MOST_OBJECTS = 100_000  # The limits on a message don't look inside a cell.


def row(fields: Fields, read: Read) -> Traced | None:
    """Read a trace as a row of MLflow's table, where the `info` stands beside the spans."""
    if "spans" not in fields or not ("trace_metadata" in fields or "request_metadata" in fields):
        return None
    if text(fields["spans"]).count("{") > _MOST_OBJECTS:
        return None
    return trace({"info": fields, "data": {"spans": unpacked(fields["spans"])}}, read)


def trace(fields: Fields, _: Read) -> Traced | None:
    if "info" not in fields:
        return None
    spans = listed_spans(as_object(fields.get("data")))
    if not spans:
        return None
    info = as_object(fields["info"])
    metadata = as_object(first(info, "trace_metadata", "request_metadata"))
    tags = metadata | as_object(info.get("tags"))
    known = {
        "session.id": metadata.get("mlflow.trace.session"),
        "user.id": metadata.get("mlflow.trace.user"),
        "metadata": {name: tag for name, tag in tags.items() if not name.startswith("mlflow")},
    }
    for span in spans:
        span.trace_id = text(first(info, "trace_id", "request_id")) or span.trace_id
        span.attributes = known | span.attributes
    return Traced("MLflow", spans, is_whole=info.get("state") != "IN_PROGRESS")
