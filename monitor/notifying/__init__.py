"""Delivers Alerts to their receivers, and scores to exporters."""
