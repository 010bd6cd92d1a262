"""Plain k-means, which must be told the number of groups."""

import numpy as np

from jnovelty.clustering import base
from jnovelty.clustering.base import Clusters, Known, Points


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    """Split the pool's vectors into `count` groups. The known classes play no part."""
    from sklearn.cluster import KMeans  # takes a second to import

    starts = 10 if len(pool.vectors) <= base.SAMPLE else 1
    kmeans = KMeans(count, n_init=starts, random_state=int(rng.integers(2**31)))
    return base.renumbered(kmeans.fit_predict(pool.vectors))
