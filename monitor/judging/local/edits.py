"""Finds a changed number or negation in a copied sentence, which word overlap can't see."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from monitor.judging.local.terms import NEGATION, is_number

_COPIED = 0.6  # The share of a claim's terms that a sentence must have, in order, to be its source.
_COMPARED = 4
_HELPING_VERBS = frozenset({"do", "doe", "did", "will", "can", "is", "are", "a", "an", "ani"})


def edit_between(claim: list[str], originals: Sequence[list[str]]) -> str | None:
    """Say how a claim alters the sentence that it copies. `originals` come most alike first."""
    matchers = [SequenceMatcher(None, claim, each, False) for each in originals[:_COMPARED]]
    copied = [sum(block.size for block in each.get_matching_blocks()) for each in matchers]
    if not copied or max(copied) < max(2, _COPIED * len(claim)):
        return None
    # Sources may differ among themselves, and agreeing with one of the closest is enough.
    edits = [
        _edit(claim, original, matcher)
        for original, matcher, size in zip(originals, matchers, copied, strict=False)
        if size == max(copied)
    ]
    return edits[0] if all(edits) else None


def _edit(claim: list[str], original: list[str], matcher: SequenceMatcher[str]) -> str | None:
    for tag, start, end, from_, to in matcher.get_opcodes():
        if tag == "equal":
            continue
        ours = claim[start:end]
        theirs = original[from_:to]
        # At either end, the original may run on beyond the part that was copied.
        if start == 0:
            theirs = theirs[-max(1, len(ours)) :]
        elif end == len(claim):
            theirs = theirs[: len(ours)]
        if max(len(ours), len(theirs)) > 3:
            continue
        new = set(filter(is_number, ours))
        old = set(filter(is_number, theirs))
        reordered = (start == 0 or end == len(claim)) and old <= set(claim)
        if new - old and old - new and len(ours) == len(theirs) and not reordered:
            return "changes a number"
        if set(ours + theirs) - _HELPING_VERBS == {NEGATION} and end < len(claim):
            moved = claim.count(NEGATION) == original.count(NEGATION)
            if (NEGATION in ours) != (NEGATION in theirs) and not moved:
                return "adds a negation" if NEGATION in ours else "drops a negation"
    return None
