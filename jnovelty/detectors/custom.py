"""`jnovelty.Detector`, a user's own detector, and the adapter that runs it as a built-in one."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.core.errors import InputError
from jnovelty.core.predictions import Prediction
from jnovelty.detectors.blocks import LARGE_BLOCK, in_blocks
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import Adjusts, BaseDetector, LeavesOut, State, Updates


@dataclass(frozen=True)
class Detector:
    """A method of your own, as two functions. The benchmarks run it, given as `FILE.py:NAME`.

    `fit(examples, config, key)` returns a state. `score(state, features)` returns either each
    row's novelty and best known class, or one array of rows by classes that is higher for a
    likelier class. The novelty is then minus the best output.
    """

    needs: tuple[str, ...]  # the fields of `features` that it reads
    fit: Callable[[Examples, DetectorConfig, PRNGKeyArray], Any]
    score: Callable[[Any, Features], Any]
    _: KW_ONLY
    jitted: bool = True  # False for a `score` that is plain Python
    block: int = LARGE_BLOCK  # the most rows that a jitted `score` is given at once
    published: bool = False  # whether its authors gave a rule, which is to reject scores above 0
    # A last change to the state, given its scores of known texts that it has not seen.
    adjust: Callable[[Any, Float[np.ndarray, " held_out"]], Any] | None = None
    # The state for other examples of the same encoder, where that takes no training.
    update: Callable[[Any, Examples], Any] | None = None
    # As `fit`, and also each example's scores had it and its duplicates been left out.
    fit_left_out: Callable[[Examples, DetectorConfig], tuple[Any, Any]] | None = None


def adapted(detector: Detector, name: str) -> BaseDetector:
    """Return a user's detector as a `BaseDetector`, with an ability for each optional function."""
    bases: list[type] = []
    if detector.fit_left_out is not None:
        bases.append(_LeavingOutAdapter)
    if detector.update is not None:
        bases.append(_UpdatingAdapter)
    if detector.adjust is not None:
        bases.append(_AdjustingAdapter)
    adapter_class = type("CustomDetector", (*bases, _Adapter), {})
    return adapter_class(detector, name)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class _Sealed:
    """A user's state, which may be any object, wrapped so that JAX leaves it alone."""

    state: Any
    classes: int


def _seal(user_state: Any, classes: int) -> State:
    return {"sealed": _Sealed(user_state, classes)}


def _private_copy(examples: Examples) -> Examples:
    """Copy the examples for a user's function to do with as it likes, without `kernel`'s cache."""
    names = examples.names
    if names is not None:
        names = names._replace(feedback=names.feedback._replace(cache=None))
    return deepcopy(examples._replace(cache=None, names=names))


class _Adapter(BaseDetector):
    """Runs a user's functions on copies, which no other method reads, and checks their answers."""

    jitted = False  # it compiles the user's `score` itself, and checks the result on the host

    def __init__(self, detector: Detector, name: str) -> None:
        self.functions = detector
        self.name = name
        self.needs = detector.needs
        self.block = detector.block
        self.published = detector.published

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        user_state = self.functions.fit(_private_copy(examples), config, key)
        return _seal(user_state, examples.classes)

    def predict(self, state: State, features: Features) -> Prediction:
        sealed = state["sealed"]
        if self.functions.jitted:
            answer = in_blocks(self.functions.score, sealed.state, features, self.block)
        else:
            answer = self.functions.score(sealed.state, deepcopy(features))
        return self._checked(answer, len(features.ids), sealed.classes)

    def _checked(self, answer: Any, rows: int, classes: int) -> Prediction:
        """Turn either form of answer into a prediction, or say what was expected."""
        if isinstance(answer, tuple | list):
            vectors = [np.asarray(part) for part in answer]
            if _are_novelty_and_class(vectors, rows, classes):
                return Prediction(vectors[0], vectors[1])
        elif isinstance(answer, np.ndarray | jax.Array):
            outputs = np.asarray(answer)
            if outputs.shape == (rows, classes) and outputs.dtype.kind == "f":
                return Prediction(-outputs.max(axis=1), outputs.argmax(axis=1), outputs)
        raise InputError(
            f"{self.name}: score must give two vectors, one entry a row: the novelty, and then the "
            f"best known class, a whole number from 0 to {classes - 1}. Or it may give one array "
            f"of floats, with a column for each of the {classes} classes"
        )


def _are_novelty_and_class(vectors: list[np.ndarray], rows: int, classes: int) -> bool:
    if [vector.shape for vector in vectors] != [(rows,), (rows,)]:
        return False
    nearest = vectors[1]
    return nearest.dtype.kind in "iu" and nearest.min() >= 0 and nearest.max() < classes


class _LeavingOutAdapter(_Adapter, LeavesOut):
    """Runs a user's `fit_left_out`."""

    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        fit_left_out = cast(Callable[..., Any], self.functions.fit_left_out)
        user_state, answer = fit_left_out(_private_copy(examples), config)
        prediction = self._checked(answer, len(examples.labels), examples.classes)
        return _seal(user_state, examples.classes), prediction._replace(outputs=None)


class _UpdatingAdapter(_Adapter, Updates):
    """Runs a user's `update`."""

    def update(self, state: State, examples: Examples) -> State:
        update = cast(Callable[..., Any], self.functions.update)
        user_state = update(deepcopy(state["sealed"].state), _private_copy(examples))
        return _seal(user_state, examples.classes)


class _AdjustingAdapter(_Adapter, Adjusts):
    """Runs a user's `adjust`."""

    def adjust(self, state: State, novelty: Float[np.ndarray, " held_out"]) -> State:
        adjust = cast(Callable[..., Any], self.functions.adjust)
        sealed = state["sealed"]
        return _seal(adjust(sealed.state, novelty), sealed.classes)
