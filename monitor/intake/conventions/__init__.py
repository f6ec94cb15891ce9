"""Knows each tracing vendor's attribute names. To add a vendor, list its Vocabulary here."""

import pkgutil

from monitor.intake.conventions.vocabulary import merged

VOCABULARIES = (
    "monitor.intake.conventions.genai:VOCABULARY",
    "monitor.intake.conventions.openinference:VOCABULARY",
    "monitor.intake.conventions.openllmetry:VOCABULARY",
    "monitor.intake.conventions.langfuse:VOCABULARY",
    "monitor.intake.conventions.langsmith:VOCABULARY",
    "monitor.intake.conventions.mlflow:VOCABULARY",
    "monitor.intake.conventions.vercel:VOCABULARY",
    "monitor.intake.conventions.adk:VOCABULARY",
    "monitor.intake.conventions.logfire:VOCABULARY",
    "monitor.intake.conventions.spring_ai:VOCABULARY",
    "monitor.intake.conventions.monocle:VOCABULARY",
)
KNOWN = merged([pkgutil.resolve_name(name) for name in VOCABULARIES])
"""All vendors' names together, since one span may carry several vendors' attributes."""
