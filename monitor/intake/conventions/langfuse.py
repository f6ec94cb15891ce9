"""Names the attributes of Langfuse's SDKs."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    usage={
        "langfuse.observation.usage_details": "usage",
        "langfuse.observation.cost_details": "cost_details",
    },
    kind={"langfuse.observation.type": 40},
    model={"langfuse.observation.model.name": 40},
    session={"langfuse.session.id": 30},
    user={"langfuse.user.id": 30},
    environment={"langfuse.environment": 10},
    release={"langfuse.release": 10},
    prompt_version={"langfuse.observation.prompt.version": 20},
    tag_list={"langfuse.trace.tags": 20},
    metadata_prefixes=("langfuse.trace.metadata.",),
    metadata_session=("langfuse_session_id",),
    metadata_user=("langfuse_user_id",),
    metadata_notes=("langfuse_",),
    whole_input={"langfuse.observation.input": 30},
    whole_output={"langfuse.observation.output": 40},
    trace_input=("langfuse.trace.input",),
    trace_output=("langfuse.trace.output",),
    quoted_prefixes=("langfuse.",),
    unsplit_patterns=(r"langfuse\..*",),
)
