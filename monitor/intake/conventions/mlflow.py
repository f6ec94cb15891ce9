"""Names the attributes of MLflow's tracing."""

from monitor.intake.conventions.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    usage={"mlflow.chat.tokenUsage": "usage"},
    kind={"mlflow.spanType": 50},
    model={"mlflow.llm.model": 50},
    whole_input={"mlflow.spanInputs": 60},
    whole_output={"mlflow.spanOutputs": 70},
    quoted_prefixes=("mlflow.",),
    json_prefixes=("mlflow.",),
    unsplit_patterns=(r"mlflow\..*",),
)
