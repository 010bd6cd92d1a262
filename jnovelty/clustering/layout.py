"""A map of grouped texts. A group is a disc, near similar groups, with typical texts inmost."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from jnovelty.clustering.base import Vectors, nearest, principal_axes
from jnovelty.core.rows import unit

_GAP = 1.25  # between the centres of two discs, over the sum of their radii
_RING_START = 1.08  # the least distance of a row in no group from a disc's centre, in radii
_PUSHES = 100  # rounds of moving overlapping discs apart
_MOST_WITHOUT_TSNE = 8  # groups that are placed by their principal components alone


def positions(
    vectors: Vectors, groups: Sequence[Int[np.ndarray, " members"]]
) -> Float[np.ndarray, "rows 2"]:
    """Place each row on the map.

    Each group lists its rows, the most typical first. The other rows ring their nearest group.
    """
    if not groups:
        return _plane(vectors) if len(vectors) else np.empty((0, 2))
    means = unit(np.array([vectors[rows].mean(axis=0) for rows in groups]))
    radii = np.sqrt([len(rows) + 2 for rows in groups])
    centres = _disc_centres(means, radii)

    # Every row starts on the ring around its nearest disc, and then the members move inside.
    rng = np.random.default_rng(0)
    discs = nearest(vectors, means)
    reach = rng.uniform(_RING_START, _GAP, len(vectors))
    angles = rng.uniform(0, 2 * np.pi, len(vectors))
    for group, rows in enumerate(groups):
        discs[rows] = group
        reach[rows] = np.sqrt((np.arange(len(rows)) + 0.5) / (len(rows) + 2))
        angles[rows] = _even_angles(vectors[rows])
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * (reach * radii[discs])[:, None]
    return centres[discs] + offsets


def _plane(vectors: Vectors) -> Float[np.ndarray, "rows 2"]:
    """Project the rows on their first two principal components."""
    centred = vectors - vectors.mean(axis=0)
    axes = principal_axes(centred)[:2]
    return np.pad(centred @ axes.T, ((0, 0), (0, 2 - len(axes))))


def _even_angles(vectors: Vectors) -> Float[np.ndarray, " rows"]:
    """Spread a group's rows evenly around a circle, in the order of their directions within it."""
    first, second = _plane(vectors).T
    ranks = np.argsort(np.argsort(np.arctan2(first, second)))
    return 2 * np.pi * ranks / len(vectors)


def _disc_centres(
    means: Float[np.ndarray, "groups width"], radii: Float[np.ndarray, " groups"]
) -> Float[np.ndarray, "groups 2"]:
    """Place the discs so that those of similar groups are near each other."""
    from sklearn.manifold import TSNE  # takes a second to import

    rng = np.random.default_rng(0)
    centres = unit(_plane(means)) + rng.normal(0, 0.01, (len(means), 2))
    if len(means) > _MOST_WITHOUT_TSNE:
        centres = TSNE(perplexity=4, init=centres * 1e-4, random_state=0).fit_transform(means)
    # Crowded together, and then pushed apart until none overlap.
    centres = (centres - centres.mean(axis=0)) / (centres.std(axis=0) + 1e-9)
    centres *= 0.55 * np.linalg.norm(radii)
    for _ in range(_PUSHES):
        offsets = centres[:, None] - centres
        distances = np.linalg.norm(offsets, axis=2) + 1e-9
        overlaps = np.maximum(_GAP * (radii[:, None] + radii) - distances, 0)
        centres += 0.4 * np.sum(offsets * (overlaps / distances)[..., None], axis=1)
    return centres
