"""Finds centres among unit vectors by spherical k-means, and adapts them to later traffic."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
_ROUNDS = 15
_TRIALS = 8
_SAME = 0.95  # Centres with this cosine similarity are one theme.
# A new centre must raise the mean similarity by this much, and by several times what the
# centre that it replaces does. Otherwise chance alone would keep moving them.
_LEAST_GAIN = 0.003
_GAIN_OVER_LOSS = 3
_CANDIDATES = 64


def nearest(vectors: Matrix, centres: Matrix) -> NDArray[np.intp]:
    labels: NDArray[np.intp] = (vectors @ centres.T).argmax(axis=1)
    return labels


def k_means(vectors: Matrix, count: int) -> Matrix:
    """Return up to `count` centres, the same ones for the same vectors."""
    centres = _seeds(vectors, count)
    for _ in range(_ROUNDS):
        members = nearest(vectors, centres) == np.arange(len(centres))[:, None]
        centres = _means(members[members.any(axis=1)], vectors)
    has_twin = np.tril(centres @ centres.T >= _SAME, -1).any(axis=1)
    distinct: Matrix = centres[~has_twin]
    return distinct


def adapt(vectors: Matrix, centres: Matrix, count: int) -> Matrix:
    """Add centres where questions fit none, in place of the least useful once there are `count`.

    The others stay exactly where they are, so their themes keep their baselines.
    """
    draw = np.random.default_rng(0)
    for _ in range(count):
        similarity = vectors @ centres.T
        best = similarity.max(axis=1)
        candidate, gain = _best_addition(vectors, best, draw)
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
    sums = members.astype(np.float32) @ vectors
    means: Matrix = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
    return means


def _best_addition(
    vectors: Matrix, best: Matrix, draw: np.random.Generator
) -> tuple[Matrix, float]:
    """Return the one more centre that would raise the summed similarity most, and by how much."""
    candidates = vectors[draw.choice(len(vectors), _CANDIDATES, p=_far_ones(best))]
    for _ in range(4):
        candidates = _means(candidates @ vectors.T > best, vectors)
    gains = np.maximum(candidates @ vectors.T - best, 0).sum(axis=1)
    return candidates[gains.argmax()], float(gains.max())


def _losses(similarity: Matrix) -> NDArray[np.float64]:
    """Return, for each centre, how much the summed similarity would fall without it."""
    second, best = np.sort(similarity, axis=1)[:, -2:].T
    losses = np.bincount(similarity.argmax(axis=1), best - second, similarity.shape[1])
    return losses.astype(np.float64)
