"""TF-IDF, for the detectors that read a text's terms: tokens, words or n-grams."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


def rarity(texts: Int[np.ndarray, " terms"], rows: int) -> Float[np.ndarray, " terms"]:
    """Return the inverse document frequency of terms that `texts` of the `rows` have."""
    return 1 + np.log((rows + 1) / (texts + 1))


def commonest(
    counts: sparse.csr_array, most: int, fewest_texts: int = 1
) -> tuple[Int[np.ndarray, " terms"], Float[np.ndarray, " terms"]]:
    """Return the columns that the most rows have, in ascending order, and their rarity."""
    terms, texts = np.unique(counts.indices, return_counts=True)
    count = min(most, int((texts >= fewest_texts).sum()))
    kept = np.sort(np.argsort(-texts, kind="stable")[:count])
    return terms[kept].astype(np.int32), rarity(texts[kept], counts.shape[0])


def tfidf(
    counts: sparse.csr_array, terms: Int[np.ndarray, " terms"], idf: Float[np.ndarray, " terms"]
) -> sparse.csr_array:
    """Return the TF-IDF of `terms`, in rows of length 1 at most.

    Other terms count in the length too, as much as the rarest do.
    """
    known = counts[:, terms]
    unseen_squares = counts.power(2).sum(axis=1) - known.power(2).sum(axis=1)
    unseen_part = unseen_squares * idf.max(initial=1) ** 2
    weighted = known @ sparse.diags_array(idf)
    lengths = np.sqrt(weighted.power(2).sum(axis=1) + unseen_part + 1e-24)
    return sparse.csr_array(sparse.diags_array(1 / lengths) @ weighted)


def products(
    few_rows: sparse.csr_array, all_rows: sparse.csr_array
) -> Float[np.ndarray, "few all"]:
    """Return the dot product of each of a few rows with each of all the rows.

    Most pairs of texts share a term, so it is quicker to make the few rows dense.
    """
    used = np.unique(few_rows.indices)
    return (all_rows[:, used] @ few_rows[:, used].T.toarray(order="C")).T
