"""Names the attributes of LangSmith, and the notes that LangChain and LangGraph leave."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    kind={"langsmith.span.kind": 60},
    metadata_prefixes=("langsmith.metadata.",),
    metadata_graph_node=("langgraph_node",),
    metadata_notes=("langgraph_", "ls_", "lc_", "checkpoint_", "LANGSMITH_", "LANGCHAIN_"),
    handovers=("GraphInterrupt", "ParentCommand"),
    whole_input={"langsmith.inputs": 70},
    whole_output={"langsmith.outputs": 80},
    variables=("langsmith.inputs", "langsmith.outputs"),
    json_prefixes=("langsmith.",),
)
