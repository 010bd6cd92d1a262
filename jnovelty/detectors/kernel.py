"""One-vs-rest kernel ridge regression. Novelty is 1 - the best output.

The kernel is a Gaussian of the embeddings, plus the cosine of the tokens' TF-IDF where there are
tokens. Far from every example all outputs fall to 0, which a softmax cannot do. Rows of no
class have the target 0 for every class.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import base, extension, ridge, sparse_kernel, terms
from jnovelty.detectors.base import Detector, Examples, Features, Outputs, Scores, State

_GAUSSIAN = "centre", "scale", "points", "weights"
_MOST_TOKEN_WEIGHTS = 20_000_000  # tokens by classes; the rarest tokens go first
# A class of relative size r < 1 gets the target r ** -_BOOST, to make up for its thin cover.
_BOOST = 0.3
# Near rows of no class the outputs sum to less than 1. This much of that lack adds to the novelty.
LACK = 0.5


def scaling(
    x: Float[np.ndarray, "rows width"], config: DetectorConfig
) -> tuple[Float[np.ndarray, " width"], float]:
    """The centre, and the factor that makes the Gaussian exp(-squared distance)."""
    return x.mean(axis=0), np.sqrt(config.kernel_gamma / (x.var(axis=0).sum() or 1.0))


def target(relative_sizes: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    return np.minimum(relative_sizes, 1) ** -_BOOST


def _solve(examples: Examples, config: DetectorConfig) -> tuple[State, Callable[[], Outputs]]:
    """The state, and a way to get the examples' outputs had they been left out."""
    _, first, copy_of = np.unique(examples.copies, return_index=True, return_inverse=True)
    labels, known = examples.labels, examples.labels >= 0
    sizes = np.ones(len(labels))
    sizes[known] = sampling.relative_sizes(labels[known], examples.copies[known])
    boosts, shape = target(sizes[known]), (len(labels), examples.classes)
    # The core alone sets the kernel and its own weights, so that its part of the system stays put.
    core = np.ones(len(labels), bool) if examples.core is None else examples.core
    sizes[core & known] = sampling.relative_sizes(
        labels[core & known], examples.copies[core & known]
    )
    sizes /= 1 if examples.weights is None else examples.weights
    # Rows of small classes weigh more. Copies merge into one row of their total weight.
    weight = np.bincount(copy_of, 1 / sizes)
    rows, share = np.arange(len(copy_of)), 1 / sizes / weight[copy_of]
    merge = sparse.csr_array((share, (copy_of, rows)))
    targets = sparse.csr_array((boosts, (rows[known], labels[known])), shape)

    dense, core = merge @ examples.features.embeddings, core[first]
    centre, scale = scaling(dense[core], config)
    state: State = {"centre": centre, "scale": scale}
    bags = sparse.csr_array((len(dense), 0))
    if not known.all():
        state["rejects"] = np.True_
    root = config.kernel_token_share**0.5
    if examples.features.tokens is not None:
        tokens = examples.features.tokens[first]  # copies have the same
        state["terms"] = terms.commonest(tokens, _MOST_TOKEN_WEIGHTS // examples.classes)[0]
        texts = np.bincount(tokens[core].indices, minlength=tokens.shape[1])[state["terms"]]
        state["idf"] = terms.rarity(np.maximum(texts, 1), int(core.sum()))
        bags = root * terms.tfidf(tokens, state["terms"], state["idf"])
    points = ridge.Points((dense - centre) * scale, bags)
    problem = ridge.Problem(
        points, merge @ targets, config.kernel_ridge / weight, examples.duplicates[first]
    )
    if examples.memo is None or core.all() or len(core) > ridge.EXACT_ROWS:
        basis, weights, left_out = ridge.solve(problem)
    else:
        basis, weights, left_out = extension.solve(problem, core, examples.memo)
    if "terms" in state:  # that part of the kernel is linear, so its examples can be summed up
        state["token_weights"] = root * (basis.bags.T @ weights)

    def outputs() -> Outputs:
        found = np.empty((len(first), examples.classes), np.float32)
        for some, own in left_out:
            found[some] = own
        return found[copy_of]

    padded = {"points": base.padded(basis.dense, base.FAR), "weights": base.padded(weights, 0)}
    return state | padded, outputs


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    return _solve(examples, config)[0]


def _fit_left_out(examples: Examples, config: DetectorConfig) -> tuple[State, Scores]:
    state, left_out = _solve(examples, config)
    outputs = left_out()
    return state, (_novelty(state, outputs).astype(float), outputs.argmax(axis=1))


def _outputs_left_out(examples: Examples, config: DetectorConfig) -> Outputs:
    return _solve(examples, config)[1]()


def _gaussian(
    state: State, embeddings: Float[Array, "rows width"]
) -> tuple[Float[Array, "rows classes"], Float[Array, "rows 1"]]:
    """Its outputs, as two factors. The first keeps the best class where the product underflows."""
    x = (embeddings - state["centre"][None]) * state["scale"]
    distances = base.squared_distances(x, state["points"])
    least = jnp.min(distances, axis=1, keepdims=True)
    return base.dot(jnp.exp(least - distances), state["weights"]), jnp.exp(-least)


def _novelty(state: State, outputs: Float[Any, "rows classes"]) -> Float[Any, " rows"]:
    novelty = 1 - outputs.max(axis=1)
    return novelty + LACK * (1 - outputs.sum(axis=1)) if "rejects" in state else novelty


def _score(state: State, features: Features) -> Scores:
    outputs, factor = _gaussian(state, features.embeddings)
    return _novelty(state, outputs * factor), jnp.argmax(outputs, axis=1)


def _outputs(state: State, features: Features) -> Outputs:
    dense = {name: state[name] for name in _GAUSSIAN}  # the vocabulary's size must compile nothing
    outputs = np.multiply(*base.in_blocks(_gaussian, dense, features.embeddings))
    if "terms" in state:
        bags = terms.tfidf(features.tokens, np.asarray(state["terms"]), np.asarray(state["idf"]))
        outputs += bags @ np.asarray(state["token_weights"])
    return outputs


def _score_with_tokens(state: State, features: Features) -> Scores:
    outputs = _outputs(state, features)
    return _novelty(state, outputs), outputs.argmax(axis=1)


_PLAIN = Detector(
    ("embeddings",),
    _fit,
    _score,
    fit_left_out=_fit_left_out,
    outputs_left_out=_outputs_left_out,
    outputs=_outputs,
    rejects=True,
)
_WITH_TOKENS = replace(
    _PLAIN, needs=("embeddings", "tokens"), score=_score_with_tokens, jitted=False
)
KERNEL = replace(_PLAIN, richer=(sparse_kernel.SPARSE_KERNEL, _WITH_TOKENS))
