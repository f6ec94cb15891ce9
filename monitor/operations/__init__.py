"""One-shot work on a running system: check, replay, forget and alerts."""
