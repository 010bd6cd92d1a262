"""What a detector is: a way to fit a state, and a way to score rows against it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Keys
from jnovelty.runtime import devices

# Flat, so that it is saved without pickle.
State: TypeAlias = dict[str, Any]
# Each row's novelty (higher is more novel) and its best known class.
Scores: TypeAlias = tuple[Float[Any, " rows"], Int[Any, " rows"]]

Outputs: TypeAlias = Float[np.ndarray, "rows classes"]  # higher for a likelier class

# A coordinate that no example comes near, and whose square float32 still holds.
FAR = 1e15
# Rows scored at a time: few compiled shapes, and no rows-by-examples array.
BLOCKS = _FEW, _SOME, _MANY = 8, 32, 256


class Features(NamedTuple):
    """What is known about each row. A field that no one supplied is None."""

    embeddings: Float[Any, "rows width"]
    logits: Float[Any, "rows classes"]
    ids: UInt32[Any, " rows"]  # a hash of the content, to draw random numbers from
    ngrams: Any = None  # a sparse matrix, rows by hashed n-grams
    texts: Any = None  # a vector of strings, given only to a detector that needs them
    tokens: Any = None  # a sparse matrix, rows by the encoder's vocabulary: 1 where a row has one

    def take(self, which: Any) -> "Features":
        return jax.tree.map(lambda field: field[which], self)


class Examples(NamedTuple):
    """Labelled rows. Every class from 0 up to `classes` has at least one."""

    features: Features
    labels: Int[np.ndarray, " rows"]
    copies: Keys  # equal where the model cannot tell rows apart
    duplicates: Keys  # equal for those, and for near-copies
    classes: int
    shifted: Float[np.ndarray, "others width"] | None = None  # embedded texts of no class
    names: "Names | None" = None
    # For a detector that `rejects`: how much a row counts. One of no class has the label -1.
    weights: Float[np.ndarray, " rows"] | None = None
    # Rows that later fits are likely to have too, and a place to keep the work done on them.
    core: Bool[np.ndarray, " rows"] | None = None
    memo: dict[str, Any] | None = None
    rows: Int[np.ndarray, " rows"] | None = None  # each one's place among the model's rows

    def take(self, which: Any) -> "Examples":
        return self._replace(
            features=self.features.take(which),
            labels=self.labels[which],
            copies=self.copies[which],
            duplicates=self.duplicates[which],
            weights=None if self.weights is None else self.weights[which],
            core=None if self.core is None else self.core[which],
            rows=None if self.rows is None else self.rows[which],
        )


class Names(NamedTuple):
    """What `zeroshot` is fitted on. The first two are unit vectors."""

    seen: Float[np.ndarray, "names width"]
    words: Float[np.ndarray, "words width"]  # from which each input gets its candidate labels
    feedback: Examples
    owners: Int[np.ndarray, " names"]  # the class of each name: merged classes have several


@dataclass(frozen=True)
class Detector:
    """A method, as two functions. The benchmarks run one of your own, given as `FILE.py:NAME`."""

    needs: tuple[str, ...]  # the fields of Features and Examples that it reads
    fit: Callable[[Examples, DetectorConfig, PRNGKeyArray], State]
    score: Callable[[State, Features], Scores]
    _: KW_ONLY
    # As `fit`, and also each example's scores had it and its duplicates been left out.
    fit_left_out: Callable[[Examples, DetectorConfig], tuple[State, Scores]] | None = None
    # A last change to the state, given its scores of known texts that it has not seen.
    adjust: Callable[[State, Float[np.ndarray, " held_out"]], State] | None = None
    jitted: bool = True  # False for a `score` that runs on the host
    published: bool = False  # whether its authors' rule exists, and is to reject scores above 0
    block: int = _MANY  # the most rows that a jitted `score` is given at once
    # The state for other examples of the same encoder, where that takes no training.
    update: Callable[[State, Examples], State] | None = None
    # Each example's output for every class, from a fit without it. It finds doubtful labels.
    outputs_left_out: Callable[[Examples, DetectorConfig], Outputs] | None = None
    # Each row's output for every class, on the host. Without it, the head ranks the runners-up.
    outputs: Callable[[State, Features], Outputs] | None = None
    rejects: bool = False  # whether it learns from rows of no class
    needs_examples: bool = True  # False if its published rule can stand in for calibration rows
    richer: tuple["Detector", ...] = ()  # the first whose needs the model meets takes its place


class Method(NamedTuple):
    """A name, and the one detector that it stands for in some model."""

    name: str
    detector: Detector

    @property
    def needs(self) -> tuple[str, ...]:
        return self.detector.needs

    @property
    def rejects(self) -> bool:
        return self.detector.rejects

    @property
    def published(self) -> bool:
        return self.detector.published

    @property
    def needs_examples(self) -> bool:
        return self.detector.needs_examples

    @property
    def leaves_out(self) -> bool:
        return self.detector.fit_left_out is not None

    @property
    def can_update(self) -> bool:
        return self.detector.update is not None

    @property
    def ranks_classes(self) -> bool:
        """Whether `--top` shows its own outputs. Otherwise it shows the head's probabilities."""
        return self.detector.outputs is not None

    @property
    def block_sizes(self) -> tuple[int, ...]:
        """The numbers of rows for which `predict` compiles a program."""
        return (*BLOCKS, self.detector.block)

    def fit(self, examples: Examples, config: DetectorConfig, seed: int) -> State:
        from jnovelty import detectors

        return detectors.fit(self, examples, config, seed)

    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        assert self.detector.fit_left_out
        state, scores = self.detector.fit_left_out(examples, config)
        return jax.device_put(state), Prediction(*scores)

    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        assert self.detector.outputs_left_out
        return self.detector.outputs_left_out(examples, config)

    def update(self, state: State, examples: Examples) -> State:
        assert self.detector.update
        return jax.device_put(self.detector.update(state, examples))

    def adjusted(self, state: State, held_out: Features) -> State:
        """Make the detector's last change, if it has one, by known rows that it has not seen."""
        if not self.detector.adjust or not len(held_out.ids):
            return state
        return jax.device_put(self.detector.adjust(state, self.predict(state, held_out).novelty))

    def predict(self, state: State, features: Features, with_outputs: bool = False) -> Prediction:
        from jnovelty import detectors

        prediction = Prediction(*detectors.score(self, state, features))
        if with_outputs and self.detector.outputs and len(features.ids):
            return prediction._replace(outputs=self.detector.outputs(state, features))
        return prediction

    def compact(self, state: State) -> State:
        """Return the arrays to save: the state, less what the model's embeddings give back."""
        return state

    def restore(self, arrays: State, embeddings: Float[np.ndarray, "rows width"]) -> State:
        """Return the state that `compact` was given, from the embeddings of all the rows."""
        return jax.device_put(arrays)


def padded(rows: Shaped[np.ndarray, "rows ..."], value: float) -> Shaped[np.ndarray, "more ..."]:
    """To one of a few sizes, so that a model that grows a little compiles nothing new."""
    step = max(256, 1 << len(rows).bit_length() >> 4)
    more = np.full((-len(rows) % step, *rows.shape[1:]), value, rows.dtype)
    return np.concatenate([rows, more])


def dot(a: Float[Array, "n k"], b: Float[Array, "k m"]) -> Float[Array, "n m"]:
    """In full precision: a GPU's default would blur the small differences that scores rest on."""
    return jnp.matmul(a, b, precision="highest")


def squared_distances(
    x: Float[Array, "n width"], z: Float[Array, "m width"]
) -> Float[Array, "n m"]:
    """Centre both sides first, or the subtraction cancels digits."""
    return jnp.maximum(jnp.sum(x**2, 1)[:, None] + jnp.sum(z**2, 1)[None] - 2 * dot(x, z.T), 0)


def closest(
    x: Float[Array, "n width"], z: Float[Array, "m width"], count: int
) -> tuple[Float[Array, "n count"], Int[Array, "n count"]]:
    """The distances to the nearest rows of z, and which they are."""
    _, which = jax.lax.top_k(-squared_distances(x, z), count)
    # Measured again, since the root of a rounded square is poor near zero.
    return jnp.linalg.norm(x[:, None] - z[which], axis=-1), which


def whitener(
    residuals: Float[np.ndarray, "rows width"], shrinkage: float
) -> Float[np.ndarray, "width width"]:
    """W with |xW| the Mahalanobis length of x. Shrinking makes a singular covariance usable."""
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    variances = (1 - shrinkage) * np.maximum(variances, 0) + shrinkage * (variances.mean() or 1.0)
    return axes / np.sqrt(variances)


def in_blocks(function: Callable[[Any, Any], Any], state: Any, rows: Any, most: int = _MANY) -> Any:
    """Apply a function of rows to one or more of them, compiled, in blocks of a fixed size."""
    count = len(jax.tree.leaves(rows)[0])
    size = _FEW if count <= _FEW else _SOME if count <= 3 * _SOME else _MANY
    size = most if count >= most else min(size, max(most, _FEW))
    shapes = [(size, *x.shape[1:]) for x in jax.tree.leaves(rows)]
    states, compiled = devices.OnEach(state), devices.program(function, state, *shapes)

    def work(device: Any, start: int) -> Any:
        whole = start + size <= count
        at = slice(start, start + size) if whole else np.minimum(start + np.arange(size), count - 1)
        with jax.default_device(device):
            found = compiled(states[device], jax.tree.map(lambda x: x[at], rows))
        return jax.tree.map(np.asarray, found)

    results = devices.spread(work, range(0, count, size))
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[:count], *results)
