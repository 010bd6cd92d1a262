"""One-vs-rest kernel ridge regression. Novelty is 1 - the best output.

The kernel is a Gaussian of the embeddings. For texts it adds the cosines of their tokens' and their
n-grams' TF-IDF. Far from every example all outputs fall to 0, which a softmax cannot do. Rows of no
class have the target 0 for every class. A row with several labels has the target 1 for each.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import sparse

from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.detectors.blocks import in_blocks, padded
from jnovelty.detectors.examples import NO_ROW, Examples, Features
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
from jnovelty.detectors.kernel import correction, extension, lexical, mixing, ridge, scales
from jnovelty.detectors.kernel.merging import Merged, merge_copies
from jnovelty.detectors.kernel.ngram import NgramKernel
from jnovelty.detectors.kernel.points import Points, scaling

# Near rows of no class the outputs sum to less than 1. This much of that lack adds to the novelty.
LACK = 0.5
_MAXIMA_SHARE = 10  # of the tokens' maxima in the kernel, beside 1 for the embeddings
_GAUSSIAN_ARRAYS = ("centre", "scale", "points", "weights")


class _GaussianRidge(OutputDetector, LeavesOut, ChecksLabels, KeepsPoints):
    """The fit and the novelty, which are the same with tokens and without."""

    rejects = True
    takes_several_labels = True
    reads_requests = True
    learns_from_names = True

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        return _solve(examples, config)[0]

    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        state, outputs = _solve(examples, config)
        novelty = self.novelty(state, examples.features, outputs)
        return state, Prediction(novelty.astype(float), outputs.argmax(axis=1), outputs)

    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        return _solve(examples, config)[1]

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
        return NgramKernel(), TagKernel(), TextKernel()

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        relative_outputs, factor = _gaussian_outputs(state, features.embeddings)
        return relative_outputs * factor

    def nearest(self, state: State, features: Features, outputs: ClassOutputs) -> Classes:
        """Return the best class, even for a row so far away that its outputs underflow to 0."""
        relative_outputs, _ = _gaussian_outputs(state, features.embeddings)
        return jnp.argmax(relative_outputs, axis=1)


class TextKernel(_GaussianRidge):
    """`kernel` on the embeddings and the texts' terms, which are sparse and stay on the host."""

    needs: tuple[str, ...] = ("embeddings", "tokens", "texts")
    jitted = False

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        # Only these arrays enter the program, so that the vocabulary's size compiles nothing.
        gaussian = {name: state[name] for name in _GAUSSIAN_ARRAYS}
        relative_outputs, factor = in_blocks(_gaussian_outputs, gaussian, features.embeddings)
        outputs = relative_outputs * factor
        if "terms" in state:
            outputs += lexical.outputs(state, features)
        return outputs


class TagKernel(TextKernel):
    """`kernel` where many texts have several labels. It also reads what single tokens say."""

    needs = (*TextKernel.needs, "token_maxima")

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        of_maxima = features.token_maxima @ np.asarray(state["maxima_weights"])
        return super().outputs(state, features) + of_maxima


def _gaussian_outputs(
    state: State, embeddings: Float[Array, "rows width"]
) -> tuple[Float[Array, "rows classes"], Float[Array, "rows 1"]]:
    """Return the Gaussian's part of the outputs, as two factors whose product may underflow."""
    x = (embeddings - state["centre"][None]) * state["scale"]
    distances = squared_distances(x, state["points"])
    least = jnp.min(distances, axis=1, keepdims=True)
    return dot(jnp.exp(least - distances), state["weights"]), jnp.exp(-least)


def _scaled_points(
    state: State, embeddings: Float[np.ndarray, "points width"]
) -> Float[np.ndarray, "padded width"]:
    """Centre and scale embeddings in float32, as the state is saved, and pad them."""
    centred = embeddings.astype(np.float32, copy=False) - np.asarray(state["centre"])
    return padded(centred * np.asarray(state["scale"]), FAR)


def _solve(examples: Examples, config: DetectorConfig) -> tuple[State, Outputs]:
    """Solve the regression. Return the state, and each example's outputs had it been left out."""
    merged = merge_copies(examples)
    # Copies have the same tokens. Their embeddings are large, and only the basis needs them.
    distinct = examples.features._replace(embeddings=None).take(merged.first_copy)
    # The core alone sets the kernel, so that its part of the system stays put.
    setting = slice(np.count_nonzero(merged.core & merged.teaches))
    centre, scale = scaling(merged.embeddings[setting], config.kernel_gamma)
    dense = (merged.embeddings - centre).astype(np.float32, copy=False)
    dense *= scale
    points = Points(dense, sparse.csr_array((len(dense), 0)))
    if distinct.tokens is not None:
        mix = mixing.choose(examples, config)
        terms = lexical.find_terms(distinct, merged.core, merged.teaches, examples.classes, mix)
        points = points._replace(bags=terms.bags(mix).astype(np.float32))
    if distinct.token_maxima is not None:
        squares = np.einsum("ij,ij->i", distinct.token_maxima, distinct.token_maxima)
        maxima_scale = (_MAXIMA_SHARE / (float(squares[setting].mean()) or 1)) ** 0.5
        points = points._replace(linear=maxima_scale * distinct.token_maxima)

    solution = _regression(examples, merged, points, config)
    left_out = _left_out(examples, merged, solution)
    divisors, left_out = scales.evened_out(examples, left_out[merged.merged_row])
    is_kept = merged.teaches[solution.basis]
    basis = solution.basis[is_kept]
    weights = solution.weights[is_kept, : examples.classes]
    weights = (weights / divisors).astype(weights.dtype)

    state: State = {"centre": centre.astype(np.float32), "scale": np.float32(scale)}
    # Tags make the outputs sum to more than 1, so their sum then tells nothing.
    if not examples.are_tags and (examples.labels[merged.teaches[merged.merged_row]] < 0).any():
        state["rejects"] = np.True_
    # These parts of the kernel are linear, so their examples can be summed up.
    if distinct.tokens is not None:
        state |= terms.state(mix, points.bags[basis].T @ weights)
    if points.linear is not None:
        state["maxima_weights"] = maxima_scale * points.linear[basis].T @ weights.astype(np.float32)
    embeddings = examples.features.embeddings[merged.first_copy[basis]]
    state["points"] = _scaled_points(state, embeddings)
    state["weights"] = padded(weights, 0)
    if examples.rows is not None:
        row_numbers = examples.rows[merged.first_copy[basis]].astype(np.int32)
        state["row_numbers"] = padded(row_numbers, -1)
        if (row_numbers == NO_ROW).any():
            state["name_embeddings"] = embeddings[row_numbers == NO_ROW]
    return state, left_out


def _left_out(examples: Examples, merged: Merged, solution: ridge.Solution) -> Outputs:
    """Return each merged row's outputs had it been left out, by the targets of its own fold."""
    count = len(merged.weights)
    folds = np.full(count, -1) if examples.folds is None else examples.folds[merged.first_copy]
    left_out = np.empty((count, examples.classes), np.float32)
    for rows, outputs in solution.left_out:
        by_fold = outputs.reshape(len(rows), -1, examples.classes)
        left_out[rows] = by_fold[np.arange(len(rows)), folds[rows] + 1]
    return left_out


def _regression(
    examples: Examples, merged: Merged, points: Points, config: DetectorConfig
) -> ridge.Solution:
    """Solve for the merged rows' weights, from the work on the core if that saves time."""
    ridges = np.full(len(merged.weights), ridge.PROBE_RIDGE)
    ridges[merged.teaches] = config.kernel_ridge / merged.weights[merged.teaches]
    problem = ridge.Problem(points, merged.targets, ridges, examples.duplicates[merged.first_copy])
    if examples.core is not None and not problem.is_small:
        return correction.solve(problem, merged.core)
    if examples.cache is None or merged.core.all():
        return ridge.solve(problem)
    return extension.solve(problem, merged.core, examples.cache)
