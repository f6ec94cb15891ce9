"""Holds one app's themes, learns them from a sample of its questions, and stores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from monitor.llm.embeddings import Vector
from monitor.messages import Theme, stable_id
from monitor.privacy.quoting import MIN_PEOPLE, Question, with_users
from monitor.themes.clustering import Matrix, adapt, k_means, nearest
from monitor.themes.naming import name_themes
from monitor.themes.stored import StoredThemes

FULL_SAMPLE = 2000
_QUESTIONS_PER_THEME = 30
_SAME_MEMBERS = 2 / 3  # A theme keeps its id if its old and new members overlap by this much.


@dataclass(frozen=True)
class ThemeSet:
    themes: list[Theme]
    centres: Matrix
    sample_size: int
    """The questions that it was learnt from."""
    numbered: int
    """How many themes the app has ever had, for the names that are only a number."""

    def fits(self, vector: Vector) -> bool:
        return bool(self.centres.shape[1] == len(vector))

    def theme_of(self, vector: Vector) -> Theme:
        return self.themes[int((self.centres @ vector).argmax())]

    def to_stored(self) -> StoredThemes:
        return StoredThemes(
            version=1,
            themes=self.themes,
            centres=self.centres.astype("<f2").tobytes(),
            sample_size=self.sample_size,
            numbered=self.numbered,
        )

    @classmethod
    def from_stored(cls, stored: StoredThemes) -> "ThemeSet | None":
        """Decode a stored set, or return None if it is damaged."""
        try:
            centres = np.frombuffer(stored.centres, "<f2").reshape(len(stored.themes), -1)
        except ValueError:
            return None
        return cls(stored.themes, centres.astype(np.float32), stored.sample_size, stored.numbered)


def learn(
    questions: Sequence[Question], vectors: Matrix, earlier: ThemeSet | None, max_themes: int
) -> ThemeSet | None:
    """Learn themes, changing the `earlier` ones as little as the traffic allows.

    Returns None if the questions are too few or too alike to tell two kinds apart.
    """
    count = min(max_themes, len(vectors) // _QUESTIONS_PER_THEME)
    questions = with_users(questions)
    people = np.array([each.person for each in questions])
    if count < 2:
        return None
    if earlier and earlier.sample_size >= FULL_SAMPLE and len(earlier.themes) <= count:
        centres = adapt(vectors, earlier.centres, count)
    else:
        centres = k_means(vectors, count)
    # Rounded as they are stored, so that every replica puts a question in the same theme.
    centres = centres.astype(np.float16).astype(np.float32)
    labels = nearest(vectors, centres)
    unmoved = [_place_in(earlier, centre) for centre in centres]
    keep = [
        index
        for index, place in enumerate(unmoved)
        if place is not None or len(set(people[labels == index])) >= MIN_PEOPLE
    ]
    if len(keep) < 2:
        return None
    centres, labels = centres[keep], nearest(vectors, centres[keep])
    kept: list[Theme | None] = [None] * len(keep)
    if earlier:
        before = nearest(vectors, earlier.centres)
        places = [_same_theme(labels == n, before, unmoved[old]) for n, old in enumerate(keep)]
        kept = [None if place is None else earlier.themes[place] for place in places]
    groups = [list(compress(questions, labels == n)) for n in range(len(keep))]
    numbered = earlier.numbered if earlier else 0
    themes = list[Theme]()
    taken = {theme.name for theme in kept if theme}
    for theme, name, centre in zip(kept, name_themes(groups), centres, strict=True):
        if theme is None:
            numbered += 1
            name = name if name and name not in taken else f"{name} #{numbered}".strip()
            theme = Theme(id=stable_id(centre.tobytes().hex(), numbered)[:12], name=name)
            taken.add(name)
        themes.append(theme)
    return ThemeSet(themes, centres, len(vectors), numbered)


def _place_in(earlier: ThemeSet | None, centre: Vector) -> int | None:
    if not earlier:
        return None
    same = np.flatnonzero((earlier.centres == centre).all(axis=1))
    return int(same[0]) if len(same) else None


def _same_theme(
    members: NDArray[np.bool_], before: NDArray[np.intp], unmoved: int | None
) -> int | None:
    """Find the earlier theme that had nearly these members, by the Jaccard index."""
    if not members.any():
        return unmoved
    place = int(np.bincount(before[members]).argmax())
    overlap = (members & (before == place)).sum() / (members | (before == place)).sum()
    return place if overlap >= _SAME_MEMBERS else None
