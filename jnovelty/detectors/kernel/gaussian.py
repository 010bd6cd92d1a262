"""One-vs-rest kernel ridge regression. Novelty is 1 - the best output.

The kernel is a Gaussian of the embeddings. For texts it adds the cosines of their tokens' and their
n-grams' TF-IDF. Far from every example all outputs fall to 0, which a softmax cannot do. Rows of no
class have the target 0 for every class.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Mask
from jnovelty.detectors.blocks import in_blocks, padded
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import FAR, dot, squared_distances
from jnovelty.detectors.interface import (
    BaseDetector,
    ChecksLabels,
    Classes,
    ClassOutputs,
    KeepsPoints,
    LeavesOut,
    Novelty,
    OutputDetector,
    State,
)
from jnovelty.detectors.kernel import extension, lexical, mixing, ridge
from jnovelty.detectors.kernel.ngram import NgramKernel

# Near rows of no class the outputs sum to less than 1. This much of that lack adds to the novelty.
LACK = 0.5
_GAUSSIAN_ARRAYS = ("centre", "scale", "points", "weights")


class _GaussianRidge(OutputDetector, LeavesOut, ChecksLabels, KeepsPoints):
    """The fit and the novelty, which are the same with tokens and without."""

    rejects = True

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        return _solve(examples, config).state

    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        solved = _solve(examples, config)
        outputs = solved.outputs_left_out()
        novelty = self.novelty(solved.state, examples.features, outputs)
        nearest = outputs.argmax(axis=1)
        return solved.state, Prediction(novelty.astype(float), nearest)

    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        return _solve(examples, config).outputs_left_out()

    def points(
        self, state: State, embeddings: Float[np.ndarray, "points width"]
    ) -> Float[np.ndarray, "padded width"]:
        return _scaled_points(state, embeddings)

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return 1 - the best output, and more where rows of no class pull the outputs down."""
        novelty = 1 - outputs.max(axis=1)
        if "rejects" in state:
            return novelty + LACK * (1 - outputs.sum(axis=1))
        return novelty


class Kernel(_GaussianRidge):
    """`kernel` on the embeddings alone."""

    def richer_forms(self) -> tuple[BaseDetector, ...]:
        return NgramKernel(), TextKernel()

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        relative_outputs, factor = _gaussian_outputs(state, features.embeddings)
        return relative_outputs * factor

    def nearest(self, state: State, features: Features, outputs: ClassOutputs) -> Classes:
        """Return the best class, even for a row so far away that its outputs underflow to 0."""
        relative_outputs, _ = _gaussian_outputs(state, features.embeddings)
        return jnp.argmax(relative_outputs, axis=1)


class TextKernel(_GaussianRidge):
    """`kernel` on the embeddings and the texts' terms, which are sparse and stay on the host."""

    needs = ("embeddings", "tokens", "texts")
    jitted = False

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        # Only these arrays enter the program, so that the vocabulary's size compiles nothing.
        gaussian = {name: state[name] for name in _GAUSSIAN_ARRAYS}
        relative_outputs, factor = in_blocks(_gaussian_outputs, gaussian, features.embeddings)
        outputs = relative_outputs * factor
        if "terms" in state:
            outputs += lexical.outputs(state, features)
        return outputs


def _gaussian_outputs(
    state: State, embeddings: Float[Array, "rows width"]
) -> tuple[Float[Array, "rows classes"], Float[Array, "rows 1"]]:
    """Return the Gaussian's part of the outputs, as two factors whose product may underflow."""
    x = (embeddings - state["centre"][None]) * state["scale"]
    distances = squared_distances(x, state["points"])
    least = jnp.min(distances, axis=1, keepdims=True)
    return dot(jnp.exp(least - distances), state["weights"]), jnp.exp(-least)


class _Merged(NamedTuple):
    """The examples, with each set of copies merged into one row of their total weight."""

    first_copy: Int[np.ndarray, " merged"]  # the first example of each merged row
    merged_row: Int[np.ndarray, " rows"]  # the merged row of each example
    embeddings: Float[np.ndarray, "merged width"]
    targets: sparse.csr_array  # merged rows by classes
    weights: Float[np.ndarray, " merged"]
    core: Mask


def _merge_copies(examples: Examples) -> _Merged:
    """Weigh the examples, those of small classes more, and merge their copies."""
    labels = examples.labels
    known = labels >= 0
    rows = np.arange(len(labels))
    core = np.ones(len(labels), bool) if examples.core is None else examples.core

    sizes = np.ones(len(labels))
    sizes[known] = sampling.relative_sizes(labels[known], examples.copies[known])
    targets = sparse.csr_array(
        (ridge.boosted_targets(sizes[known]), (rows[known], labels[known])),
        shape=(len(labels), examples.classes),
    )
    # The core alone sets its own weights, so that its part of the system stays put.
    known_core = core & known
    sizes[known_core] = sampling.relative_sizes(labels[known_core], examples.copies[known_core])
    if examples.weights is not None:
        sizes /= examples.weights

    _, first_copy, merged_row = np.unique(examples.copies, return_index=True, return_inverse=True)
    weights = np.bincount(merged_row, 1 / sizes)
    shares = 1 / sizes / weights[merged_row]
    average = sparse.csr_array((shares, (merged_row, rows)))
    embeddings = average @ examples.features.embeddings
    return _Merged(first_copy, merged_row, embeddings, average @ targets, weights, core[first_copy])


def _scaled_points(
    state: State, embeddings: Float[np.ndarray, "points width"]
) -> Float[np.ndarray, "padded width"]:
    """Centre and scale embeddings in float32, as the state is saved, and pad them."""
    centred = embeddings.astype(np.float32, copy=False) - np.asarray(state["centre"])
    return padded(centred * np.asarray(state["scale"]), FAR)


class _Solved(NamedTuple):
    """A fitted state, and what it takes to leave each example out."""

    state: State
    solution: ridge.Solution
    merged: _Merged

    def outputs_left_out(self) -> Outputs:
        """Compute each example's outputs had it been left out. This can be called only once."""
        outputs = np.empty(self.merged.targets.shape, np.float32)
        for rows, batch_outputs in self.solution.left_out:
            outputs[rows] = batch_outputs
        return outputs[self.merged.merged_row]


def _solve(examples: Examples, config: DetectorConfig) -> _Solved:
    """Set the regression up, solve it, and gather the state."""
    merged = _merge_copies(examples)
    # The core alone sets the kernel, so that its part of the system stays put.
    centre, scale = ridge.scaling(merged.embeddings[merged.core], config.kernel_gamma)
    state: State = {"centre": centre.astype(np.float32), "scale": np.float32(scale)}
    if (examples.labels < 0).any():
        state["rejects"] = np.True_

    has_terms = examples.features.tokens is not None
    bags = sparse.csr_array((len(merged.embeddings), 0))
    if has_terms:
        mix = mixing.choose(examples, config)
        distinct = examples.features.take(merged.first_copy)  # copies have the same tokens
        terms = lexical.find_terms(distinct, merged.core, examples.classes, mix)
        bags = terms.bags(mix)

    problem = ridge.Problem(
        points=ridge.Points((merged.embeddings - centre) * scale, bags),
        targets=merged.targets,
        ridge=config.kernel_ridge / merged.weights,
        duplicates=examples.duplicates[merged.first_copy],
    )
    if examples.cache is None or merged.core.all() or len(merged.core) > ridge.EXACT_ROWS:
        solution = ridge.solve(problem)
    else:
        solution = extension.solve(problem, merged.core, examples.cache)

    if has_terms:  # that part of the kernel is linear, so its examples can be summed up
        state |= terms.state(mix, bags[solution.basis].T @ solution.weights)
    basis_examples = merged.first_copy[solution.basis]
    state["points"] = _scaled_points(state, examples.features.embeddings[basis_examples])
    state["weights"] = padded(solution.weights, 0)
    if examples.rows is not None:
        state["row_numbers"] = padded(examples.rows[basis_examples].astype(np.int32), -1)
    return _Solved(state, solution, merged)
