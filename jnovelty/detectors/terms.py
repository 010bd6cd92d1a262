"""TF-IDF, for the detectors that read a text's terms: tokens, words or n-grams."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


def rarity(texts: Int[np.ndarray, " terms"], rows: int) -> Float[np.ndarray, " terms"]:
    """The inverse document frequency of terms that so many of the rows have."""
    return 1 + np.log((rows + 1) / (texts + 1))


def commonest(
    counts: sparse.csr_array, most: int, fewest_texts: int = 1
) -> tuple[Int[np.ndarray, " terms"], Float[np.ndarray, " terms"]]:
    """The columns that most rows have, ascending, and their rarity."""
    terms, texts = np.unique(counts.indices, return_counts=True)
    kept = np.argsort(-texts, kind="stable")[: min(most, int((texts >= fewest_texts).sum()))]
    kept.sort()
    return terms[kept].astype(np.int32), rarity(texts[kept], counts.shape[0])


def tfidf(
    counts: sparse.csr_array, terms: Int[np.ndarray, " terms"], idf: Float[np.ndarray, " terms"]
) -> sparse.csr_array:
    """Rows of length 1 at most. Other terms count in the length too, as the rarest do."""
    known = counts[:, terms]
    unseen = (counts.power(2).sum(axis=1) - known.power(2).sum(axis=1)) * idf.max(initial=1) ** 2
    x = known @ sparse.diags_array(idf)
    lengths = np.sqrt(x.power(2).sum(axis=1) + unseen + 1e-24)
    return sparse.csr_array(sparse.diags_array(1 / lengths) @ x)


def products(some: sparse.csr_array, all_rows: sparse.csr_array) -> Float[np.ndarray, "some all"]:
    """Most pairs of texts share a term, so it is quicker to make the few rows dense."""
    used = np.unique(some.indices)
    return (all_rows[:, used] @ some[:, used].T.toarray(order="C")).T
