"""Find out whether ids, links or mail addresses tell a model's classes apart."""

import re
from collections import Counter
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Shaped

from jnovelty.core.inputs import Inputs
from jnovelty.text import details
from jnovelty.text.gate import Embed

Labels: TypeAlias = Shaped[np.ndarray, " rows"]

# So many texts with a kind of detail are looked at, and as many without.
_MOST_TEXTS = 300
_EMBEDDED_CHARACTERS = 1_000  # of each
# A gain counts from so many standard deviations.
_SIGNIFICANT = 2.0
# The words of details count if they name the class of this share of texts more than chance does.
_LEAST_GAIN = 0.15
_WORD = re.compile(r"[^\W\d_]+|\d+")


def kinds_to_drop(texts: Inputs, labels: Labels, embed: Embed) -> tuple[str, ...]:
    """Return the kinds of detail that say nothing of these texts' classes."""
    return tuple(
        kind
        for kind in details.KINDS
        if not (_name_the_class(kind, texts, labels) or _help_encoder(kind, texts, labels, embed))
    )


def _name_the_class(kind: str, texts: Inputs, labels: Labels) -> bool:
    """Tell whether details with like words belong to one class, as links to a product's page do."""
    found = [" ".join(details.PATTERNS[kind].findall(text)) for text in texts]
    chosen = np.flatnonzero([bool(joined) for joined in found])[:_MOST_TEXTS]
    if len(chosen) < 2:
        return False
    word_sets = [set(_WORD.findall(found[row][:_EMBEDDED_CHARACTERS].lower())) for row in chosen]
    counts = Counter(word for words in word_sets for word in words)
    shared = sorted(word for word, count in counts.items() if count > 1)
    rarity = np.log(len(chosen) / np.array([counts[word] for word in shared], float))
    has_word = np.array([[word in words for word in shared] for words in word_sets], float)
    vectors = has_word * rarity[None]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    by_chance = _share_of_own_class(np.zeros_like(vectors), labels[chosen])
    gains = _share_of_own_class(vectors, labels[chosen]) - by_chance
    return bool(gains.mean() >= _LEAST_GAIN) and _is_significant(gains)


def _help_encoder(kind: str, texts: Inputs, labels: Labels, embed: Embed) -> bool:
    """Tell whether such details put clearly more texts nearest to a text of their own class.

    That is so where merely having one marks a class, as a link may for spam.
    """
    texts = np.array([text[:_EMBEDDED_CHARACTERS] for text in texts], object)
    stripped = np.array([details.without(text, [kind]) for text in texts], object)
    with_detail = np.flatnonzero(stripped != texts)[:_MOST_TEXTS]
    if len(with_detail) < _SIGNIFICANT**2:
        return False
    chosen = np.append(with_detail, np.flatnonzero(stripped == texts)[:_MOST_TEXTS])
    embeddings = embed(list(texts[chosen]))
    right_with = _share_of_own_class(embeddings, labels[chosen])
    embeddings[: len(with_detail)] = embed(list(stripped[with_detail]))
    return _is_significant(right_with - _share_of_own_class(embeddings, labels[chosen]))


def _share_of_own_class(
    vectors: Float[np.ndarray, "rows width"], labels: Labels
) -> Float[np.ndarray, " rows"]:
    """Return for each text how far its nearest neighbour is of its class. Ties count in part."""
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    is_nearest = cosines >= cosines.max(axis=1, keepdims=True) - 1e-5
    return (is_nearest & (labels[:, None] == labels[None])).sum(axis=1) / is_nearest.sum(axis=1)


def _is_significant(gains: Float[np.ndarray, " rows"]) -> bool:
    """Tell by a sign test whether the texts gain more than they lose."""
    return bool(gains.sum() > _SIGNIFICANT * np.sqrt(np.square(gains).sum()))
