"""Learns what is normal for each signal in each slice of an app, and tests results against it.

A `Series` is one signal in one slice. A `Baseline` holds them all for one rubric version and judge,
and a `DriftDetector` feeds it and keeps its alarms. An app's `Judgings` has a detector for each.
"""
