"""Finds centres among unit vectors by spherical k-means, and adapts them to later traffic."""

import numpy as np
from numpy.typing import NDArray

from monitor.themes.kinds import Matrix, clear_kinds, unit

_ROUNDS = 15
_TRIALS = 8
_SAME = 0.95  # Centres with this cosine similarity are one theme.
# A new centre must raise the mean similarity by this much, and by several times what the
# centre that it replaces does. Otherwise chance alone would keep moving them.
_LEAST_GAIN = 0.003
_GAIN_OVER_LOSS = 3
_CANDIDATES = 64
_FEWEST_PIECES = 20  # With only as many clusters as kinds, k-means often puts two kinds in one.


def nearest(vectors: Matrix, centres: Matrix) -> NDArray[np.intp]:
    labels: NDArray[np.intp] = (vectors @ centres.T).argmax(axis=1)
    return labels


def find_centres(vectors: Matrix, count: int) -> Matrix:
    """Return up to `count` centres, the same ones for the same vectors.

    Each clear kind of question has one. Varied traffic has no clear kinds, and gets all `count`.
    """
    pieces = _pieces(vectors, count)
    kinds = clear_kinds(vectors, nearest(vectors, pieces), count)
    if kinds is not None:
        return kinds
    return pieces if count >= _FEWEST_PIECES else _k_means(vectors, count)


def adapt(vectors: Matrix, centres: Matrix, count: int) -> Matrix:
    """Add centres where questions fit none, in place of the least useful once there are `count`.

    The others stay exactly where they are, so their themes keep their baselines.
    """
    # If there are clear kinds, a part of one is no candidate.
    kinds = clear_kinds(vectors, nearest(vectors, _pieces(vectors, count)), count)
    draw = np.random.default_rng(0)
    for _ in range(count):
        best = (vectors @ centres.T).max(axis=1)
        candidates = _candidates(vectors, best, draw) if kinds is None else kinds
        candidate, gain = _best_addition(vectors, best, candidates)
        if gain < _LEAST_GAIN * len(vectors) or (centres @ candidate).max() >= _SAME:
            break
        grown = np.vstack([centres, candidate])
        if len(grown) > count:
            losses = _losses(vectors @ grown.T)[:-1]
            if gain < _GAIN_OVER_LOSS * losses.min():
                break
            grown = np.delete(grown, losses.argmin(), axis=0)
        centres = grown
    return centres


def _pieces(vectors: Matrix, count: int) -> Matrix:
    return _k_means(vectors, max(count, _FEWEST_PIECES))


def _k_means(vectors: Matrix, count: int) -> Matrix:
    centres = _seeds(vectors, count)
    for _ in range(_ROUNDS):
        members = nearest(vectors, centres) == np.arange(len(centres))[:, None]
        centres = _means(members[members.any(axis=1)], vectors)
    has_twin = np.tril(centres @ centres.T >= _SAME, -1).any(axis=1)
    distinct: Matrix = centres[~has_twin]
    return distinct


def _seeds(vectors: Matrix, count: int) -> Matrix:
    """Choose starting centres by greedy k-means++."""
    draw = np.random.default_rng(0)
    chosen = [int(draw.integers(len(vectors)))]
    best = vectors @ vectors[chosen[0]]
    while len(chosen) < count and best.min() < _SAME:
        trials = draw.choice(len(vectors), _TRIALS, p=_far_ones(best))
        reached = np.maximum(best, vectors[trials] @ vectors.T)
        winner = reached.sum(axis=1).argmax()
        chosen.append(int(trials[winner]))
        best = reached[winner]
    return vectors[chosen]


def _far_ones(similarity: Matrix) -> NDArray[np.float64]:
    distance = np.maximum(1 - similarity.astype(np.float64), 1e-9)
    chances: NDArray[np.float64] = distance / distance.sum()
    return chances


def _means(members: NDArray[np.bool_], vectors: Matrix) -> Matrix:
    return unit(members.astype(np.float32) @ vectors)


def _candidates(vectors: Matrix, best: Matrix, draw: np.random.Generator) -> Matrix:
    """Return centres for questions that are far from their own."""
    candidates = vectors[draw.choice(len(vectors), _CANDIDATES, p=_far_ones(best))]
    for _ in range(4):
        candidates = _means(candidates @ vectors.T > best, vectors)
    return candidates


def _best_addition(vectors: Matrix, best: Matrix, candidates: Matrix) -> tuple[Matrix, float]:
    """Return the candidate that would raise the summed similarity most, and by how much."""
    gains = np.maximum(candidates @ vectors.T - best, 0).sum(axis=1)
    return candidates[gains.argmax()], float(gains.max())


def _losses(similarity: Matrix) -> NDArray[np.float64]:
    """Return, for each centre, how much the summed similarity would fall without it."""
    second, best = np.sort(similarity, axis=1)[:, -2:].T
    losses = np.bincount(similarity.argmax(axis=1), best - second, similarity.shape[1])
    return losses.astype(np.float64)
