"""Fit a gate for one encoder, on the bundle and on a model's own texts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from jnovelty.core import sampling
from jnovelty.core.inputs import Inputs, fingerprints, folded, numbered, text_ids
from jnovelty.core.rows import Embeddings
from jnovelty.text import bundle, details, messages, parts
from jnovelty.text.gate import NGRAM_COLUMNS, Embed, Gate, as_judged, gaussian
from jnovelty.text.telling_details import kinds_to_drop

# The most of a model's texts that are read, and the most of their parts that the gate learns.
_MOST_TEXTS = 1_000
_MOST_OWN_PARTS = 1_500
_JUDGED_CHARACTERS = 1_000  # of each such text
_BUNDLE_RIDGE = 0.3
_OWN_RIDGE = 0.1  # less, so that a few texts of a class count though they look like filler
_BOILERPLATE_RIDGE = 0.002  # far less, since each such part stands for many texts
_THINNING_ROUNDS = 3
_THINNING_RIDGE = 1e-3
_NGRAM_SHARE = 0.3  # the weight of the n-grams' kernel, beside 1 for the embeddings'
_LEAST_VARIANCE = 1e-3  # of the embeddings, for an encoder that knows none of the bundle's words
_TOLERANCE = 0.01  # of the solver, relative to the targets
# So many of the bundle's parts show whether the encoder has changed, by more than float16 rounds.
_PROBES = 16
_ROUNDING = 5e-4
# A part of so few words names a topic if its cosine to its class leads the others' by so much.
_TAG_WORDS = 4
_TOPIC_LEAD = 0.2
# A part that so many texts repeat, across classes, is taken for their filler.
_BOILERPLATE_TEXTS = 5


class _Examples(NamedTuple):
    """Parts that the gate learns from."""

    embeddings: Embeddings
    is_request: Bool[np.ndarray, " parts"]


def fit(
    texts: Inputs,
    labels: Shaped[np.ndarray, " rows"],
    visible: Callable[[str], str],
    embed: Embed,
    earlier: Gate | None = None,
) -> Gate:
    """Fit a gate on the bundle and on a sample of these training texts.

    A text of one part is a request. A first gate finds the requests in the other texts, so that
    their filler is not learned as such.

    It drops the same details as an `earlier` gate, since the model's rows were read without those.
    """
    sample = _sample(texts, labels)
    texts, labels = np.array([visible(text) for text in texts[sample]], object), labels[sample]
    bundled = bundle.load()
    has_parts = np.array([len(messages.split(text, bundled.openers)) > 1 for text in texts])
    whole = [as_judged(text) for text in texts[~has_parts]]
    is_request = np.append(bundled.is_request, np.ones(len(whole), bool))
    examples = _Examples(
        np.concatenate([_embedded(bundled, embed, earlier), embed(whole)]), is_request
    )
    gate = _regression(examples, bundled)

    if has_parts.any():
        is_own_request = _own_parts(texts[has_parts], labels[has_parts], gate, embed)
        means = _class_means(texts, labels, embed)
        topical = _topical_parts(texts[has_parts], labels[has_parts], means, gate, embed)
        is_own_request = dict.fromkeys(topical, True) | is_own_request
        own_parts = list(is_own_request)[: _MOST_OWN_PARTS - len(whole)]
        examples = _Examples(
            np.concatenate([examples.embeddings, embed(own_parts)]),
            np.append(examples.is_request, [is_own_request[part] for part in own_parts]),
        )
        gate = _regression(examples, bundled)
    if earlier:
        return replace(gate, dropped_details=earlier.dropped_details)
    return replace(gate, dropped_details=kinds_to_drop(texts, labels, embed))


def thinned(gate: Gate, count: int) -> Gate:
    """Keep so many examples, weighed anew to give nearly the same scores.

    The first are drawn at random. Each later round adds those whose scores are furthest off.
    """
    distinct = np.unique(fingerprints(gate.examples), return_index=True)[1]  # in a random order
    if len(distinct) <= count:
        return gate
    examples = gate.examples[distinct].astype(np.float32)
    scores = gate.of_embeddings(examples)
    errors = -np.arange(len(examples), dtype=float)
    kept = np.empty(0, int)
    for size in np.diff(np.linspace(0, count, _THINNING_ROUNDS + 1).astype(int)):
        errors[kept] = -np.inf
        kept = np.append(kept, np.argsort(-errors, kind="stable")[:size])
        kernel = gaussian(examples, examples[kept], gate.variance).astype(float)
        system = kernel.T @ kernel + _THINNING_RIDGE * np.eye(len(kept))
        weights = np.linalg.solve(system, kernel.T @ scores).astype(np.float32)
        errors = np.abs(kernel @ weights - scores)
    kept = distinct[kept]
    # It no longer starts with the bundle, whose embeddings a later fit might otherwise reuse.
    return replace(gate, examples=gate.examples[kept], example_weights=weights, bundle_checksum=0)


def _embedded(bundled: bundle.Bundle, embed: Embed, earlier: Gate | None) -> Embeddings:
    """Embed the bundle, unless an earlier gate has it from the same encoder."""
    if earlier and earlier.bundle_checksum == bundled.checksum:
        probes = embed(bundled.texts[:_PROBES])
        stored = earlier.examples[:_PROBES]
        if probes.shape == stored.shape and np.allclose(probes, stored, atol=_ROUNDING):
            return earlier.examples[: len(bundled.texts)].astype(np.float32)
    return embed(bundled.texts)


def _sample(texts: Inputs, labels: Shaped[np.ndarray, " rows"]) -> np.ndarray:
    """Choose distinct texts, a like number from each class, whatever the order of the rows."""
    ids, distinct = np.unique(text_ids(texts), return_index=True)
    targets = numbered(labels[distinct], sorted(set(labels)))
    ranks = sampling.rank_in_class(targets, np.arange(len(ids)))
    return distinct[np.argsort(ranks, kind="stable")[:_MOST_TEXTS]]


def _regression(examples: _Examples, bundled: bundle.Bundle) -> Gate:
    """Solve the ridge regression by conjugate gradients. The bundle's parts come first."""
    rounded = examples.embeddings.astype(np.float16)
    _, first, copy_of = np.unique(fingerprints(rounded), return_index=True, return_inverse=True)
    distinct = rounded[first].astype(np.float32)
    bundle_size = len(bundled.texts)
    variance = float(distinct[copy_of[:bundle_size]].var(axis=0).sum().clip(_LEAST_VARIANCE))
    kernel = gaussian(distinct, distinct, variance)
    # The model's own parts get no n-grams, whose weights would show their words.
    no_ngrams = sparse.csr_array((len(rounded) - bundle_size, NGRAM_COLUMNS), dtype=np.float32)
    ngrams = sparse.vstack([bundled.ngrams, no_ngrams], format="csr")
    ridges = np.where(examples.is_request, _OWN_RIDGE, _BOILERPLATE_RIDGE)
    ridges[:bundle_size] = _BUNDLE_RIDGE

    def ngram_weights(weights: Float[np.ndarray, " parts"]) -> Float[np.ndarray, " columns"]:
        return (_NGRAM_SHARE * (weights @ ngrams)).astype(np.float32)

    def fitted_values(weights: Float[np.ndarray, " parts"]) -> Float[np.ndarray, " parts"]:
        by_embeddings = kernel @ np.bincount(copy_of, weights).astype(np.float32)
        return by_embeddings[copy_of] + ngrams @ ngram_weights(weights) + ridges * weights

    system = LinearOperator((len(rounded), len(rounded)), fitted_values, dtype=np.float64)
    weights = cg(system, np.where(examples.is_request, 1.0, -1.0), rtol=_TOLERANCE)[0]
    return Gate(
        examples=rounded,
        example_weights=weights.astype(np.float32),
        bundle_checksum=bundled.checksum,
        variance=variance,
        ngram_weights=ngram_weights(weights),
        openers=bundled.openers,
        dropped_details=details.KINDS,
    )


def _own_parts(
    texts: Inputs, labels: Shaped[np.ndarray, " rows"], gate: Gate, embed: Embed
) -> dict[str, bool]:
    """Return the texts' parts to learn, each with whether it is a request.

    Every training text asks for something, so its best part is a request. What many texts of
    several classes repeat word for word, beside a request, is filler.
    """
    all_parts = [messages.split(text, gate.openers) for text in texts]
    all_scores = messages.judge(list(texts), all_parts, gate, embed, _JUDGED_CHARACTERS)
    all_strings = [
        [as_judged(parts.text_of(text, part)) for part in found]
        for text, found in zip(texts, all_parts, strict=True)
    ]
    repeated = _repeated(all_strings, labels)
    best_parts, boilerplate = {}, {}
    for strings, scores in zip(all_strings, all_scores, strict=True):
        is_repeated = np.array([folded(string) in repeated for string in strings])
        is_candidate = ~is_repeated & ~np.isnan(scores)
        best = np.nanargmax(
            np.where(is_candidate, scores, np.nan) if is_candidate.any() else scores
        )
        best_parts[strings[best]] = True
        if not is_repeated[best]:
            for place in np.flatnonzero(is_repeated):
                boilerplate[strings[place]] = False
    return boilerplate | best_parts


def _class_means(
    texts: Inputs, labels: Shaped[np.ndarray, " rows"], embed: Embed
) -> dict[str, Float[np.ndarray, " width"]]:
    """Return the direction of each class, from the starts of its texts."""
    embeddings = embed([as_judged(text) for text in texts])
    sums = {label: embeddings[labels == label].sum(axis=0) for label in sorted(set(labels))}
    return {label: total / np.linalg.norm(total).clip(1e-12) for label, total in sums.items()}


def _topical_parts(
    texts: Inputs,
    labels: Shaped[np.ndarray, " rows"],
    means: dict[str, Float[np.ndarray, " width"]],
    gate: Gate,
    embed: Embed,
) -> list[str]:
    """Find short parts that ask for nothing but name their text's topic, as a title's tag can."""
    pairs = []
    for text, label in zip(texts, labels, strict=True):
        for part in messages.split(text[:_JUDGED_CHARACTERS], gate.openers):
            string = as_judged(parts.text_of(text, part))
            if part.depth == 0 and len(string.split()) <= _TAG_WORDS:
                pairs.append((string, label))
    if not pairs or len(means) < 2:
        return []
    strings, wanted = zip(*pairs, strict=True)
    cosines = embed(strings) @ np.stack(list(means.values())).T
    nearest = np.array(list(means), object)[cosines.argmax(axis=1)]
    # Filler that the training texts share is about as near to every class.
    lead = cosines.max(axis=1) - np.median(np.sort(cosines)[:, :-1], axis=1)
    is_topical = (nearest == np.array(wanted, object)) & (lead >= _TOPIC_LEAD)
    return list(compress(strings, is_topical))


def _repeated(all_strings: Sequence[list[str]], labels: Shaped[np.ndarray, " rows"]) -> set[str]:
    """Find the parts, folded, that many texts have and that say little of a text's class."""
    labels_of = defaultdict(list)
    for strings, label in zip(all_strings, labels, strict=True):
        for string in set(map(folded, strings)):
            labels_of[string].append(label)
    classes = len(set(labels))
    return {
        string
        for string, found in labels_of.items()
        if len(found) >= _BOILERPLATE_TEXTS and len(set(found)) >= min(max(classes, 2), 3)
    }
