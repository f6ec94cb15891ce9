"""The `refine` role: failed Results in, revisions out."""
