"""Vectors from n-grams, for models whose classes lie in those and hardly in the embeddings."""

import numpy as np
from scipy import sparse

from jnovelty.clustering.base import Points
from jnovelty.detectors import terms

_WIDTH = 128  # singular vectors that are kept
_MOST_NGRAMS = 50_000  # only the commonest are used
_FITTED_ROWS = 4_000  # the most rows from which the n-grams and the axes are chosen


def of_ngrams(pool: Points, known: Points, rng: np.random.Generator) -> tuple[Points, Points]:
    """Place the pool and the known rows along the leading singular vectors of their TF-IDF."""
    from sklearn.utils.extmath import randomized_svd  # takes a second to import

    both = sparse.vstack([pool.terms, known.terms], format="csr")
    sample = rng.permutation(both.shape[0])[:_FITTED_ROWS]
    bags = terms.tfidf(both, *terms.commonest(both[sample], _MOST_NGRAMS)).astype(np.float32)
    _, _, axes = randomized_svd(bags[sample], _WIDTH, n_iter=2, random_state=0)
    points = Points(bags @ axes.T, bags.sign())
    pool_rows = len(pool.vectors)
    return points.take(slice(pool_rows)), points.take(slice(pool_rows, None))
