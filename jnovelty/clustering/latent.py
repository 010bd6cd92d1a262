"""Vectors from n-grams, for models whose classes lie in those and hardly in the embeddings."""

import numpy as np
from scipy import sparse

from jnovelty.clustering.base import Points
from jnovelty.detectors import terms

_WIDTH = 128
_MOST_NGRAMS = 50_000
_FITTED_ROWS = 4_000


def of_ngrams(pool: Points, known: Points, rng: np.random.Generator) -> tuple[Points, Points]:
    """The leading singular vectors of the TF-IDF of both."""
    from sklearn.utils.extmath import randomized_svd  # takes a second to import

    both = sparse.vstack([pool.terms, known.terms], format="csr")
    sample = rng.permutation(both.shape[0])[:_FITTED_ROWS]
    bags = terms.tfidf(both, *terms.commonest(both[sample], _MOST_NGRAMS)).astype(np.float32)
    axes = randomized_svd(bags[sample], _WIDTH, n_iter=2, random_state=0)[2]
    points, rows = Points(bags @ axes.T, bags.sign()), len(pool.vectors)
    return points.take(slice(rows)), points.take(slice(rows, None))
