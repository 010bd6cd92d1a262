"""The model as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from jnovelty.api.train import train
from jnovelty.core.config import ConfigSource, TuneLayers, load_config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labels, Texts, among, as_inputs, as_strings, plain_value, spell
from jnovelty.core.notices import notify
from jnovelty.encoders import kinds
from jnovelty.inference.detections import Detections


class NoveltyClassifier(ClassifierMixin, BaseEstimator):
    """Predicts labels of the types it was given, and `novel_label` for a text of no known class.

    X is a column of texts or a matrix of embeddings. The fitted `Model` is `model_`.
    scikit-learn's own metrics cannot sort None, so give them a `novel_label` such as -1.
    """

    def __init__(
        self,
        *,
        method: str | None = None,
        false_alarm_rate: float | None = None,
        novel_label: Any = None,
        config: ConfigSource = "default",
        encoder: str | None = None,
        tune_layers: TuneLayers | None = None,
        seed: int | None = None,
    ) -> None:
        self.method = method
        self.false_alarm_rate = false_alarm_rate
        self.novel_label = novel_label
        self.config = config
        self.encoder = encoder
        self.tune_layers = tune_layers
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def fit(self, X: Texts, y: Labels) -> Self:
        if y is None:
            raise InputError("NoveltyClassifier requires y to be passed, but the target y is None")
        X, labels = self._checked(X, reset=True), _labels(y)
        if self.novel_label is not None and spell(self.novel_label) in map(spell, labels):
            raise InputError(f"novel_label {self.novel_label!r} is also a class. Choose another")
        if len(set(map(spell, labels))) == 1:
            raise InputError("y has only one class. Give two classes or more")
        one = [label for label in labels if spell(label)][:1]
        if self.novel_label is not None and _column([*one, self.novel_label]).dtype == object:
            notify(
                "novel-label",
                f"novel_label {self.novel_label!r} is of another type than the labels, and "
                "scikit-learn's metrics cannot compare the two. Give one of their type",
            )
        self.model_ = train(
            X,
            labels,
            config=self.config,
            encoder=self.encoder,
            tune_layers=self.tune_layers,
            methods=None if self.method is None else [self.method],
            seed=self.seed,
        )
        given = {spell(label): label for label in labels}
        classes = [given[name] for name in self.model_.classes]
        self.classes_ = _column(sorted(classes, key=lambda label: (isinstance(label, str), label)))
        return self

    def predict(self, X: Texts) -> Shaped[np.ndarray, " rows"]:
        found = self._detected(X)
        index = {spell(label): number for number, label in enumerate(self.classes_)}
        chosen = np.array([index.get(name, -1) for name in found.prediction], int)
        if (chosen >= 0).all():  # scikit-learn's metrics refuse an array of objects
            return self.classes_[chosen]
        return _column([*self.classes_.tolist(), self.novel_label])[chosen]

    def decision_function(self, X: Texts) -> Float[np.ndarray, "rows *classes"]:
        """An output for each of `classes_`, higher for a likelier one.

        With two classes it is the second's lead, as in scikit-learn.
        """
        best = self._detected(X, top=len(getattr(self, "classes_", [0]))).top or []
        rows = ({own["label"]: own["score"] for own in row} for row in best)
        found = np.reshape(
            [[row[spell(y)] for y in self.classes_] for row in rows], (-1, len(self.classes_))
        )
        return found[:, 1] - found[:, 0] if found.shape[1] == 2 else found

    def score_samples(self, X: Texts) -> Float[np.ndarray, " rows"]:
        """Minus the novelty: lower is more novel, as for scikit-learn's outlier detectors."""
        return -self._detected(X).score

    def score(self, X: Texts, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, where a label that the model does not know should be predicted as novel."""
        found, labels = self._detected(X), as_strings(_labels(y), "labels")
        check_consistent_length(found.novel, labels, sample_weight)
        right = np.where(
            among(labels, self.model_.classes), found.prediction == labels, found.novel
        )
        weights = (labels != "") * np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(right, weights=weights))

    def _detected(self, X: Texts, top: int | None = None) -> Detections:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self.model_.detect(X, self.method, false_alarm_rate=self.false_alarm_rate, top=top)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Matrices of numbers get scikit-learn's own checks and messages."""
        if kinds.takes_images(load_config(self.config or "default")):
            return X
        if not hasattr(X, "ndim"):
            is_array = hasattr(X, "__array__") and not hasattr(X, "to_pylist")
            X = np.asarray(X) if is_array else as_inputs(X)
        if X.shape[1:] == (1,) and any(isinstance(own, str) for own in np.asarray(X)[:, 0]):
            X = np.asarray(X)[:, 0]
        elif X.ndim == 1 and X.dtype == object:
            X = as_inputs(X)
        if X.ndim == 1 and X.dtype.kind not in "fc":
            if reset:
                self.__dict__.pop("n_features_in_", None)  # texts have none, as for a vectorizer
            return X
        try:
            return validate_data(self, X, reset=reset, ensure_min_samples=int(reset))
        except ValueError as error:
            raise InputError(str(error)) from None


def _labels(y: Any) -> list[Any]:
    if hasattr(y, "to_pylist"):
        return y.to_pylist()
    if getattr(y, "ndim", 1) == 2:
        y = column_or_1d(y, warn=True)
    if hasattr(y, "__array__") and (array := np.asarray(y)).dtype.kind in "iufb":
        y = column_or_1d(array, warn=True)
        if y.dtype.kind == "f" and (
            np.isinf(y).any()
            or (np.unique(y[~np.isnan(y)]).size > len(y) / 2 and (y % 1 > 0).any())
        ):
            raise InputError("Unknown label type: continuous. Give classes, and no measurements")
    return list(map(plain_value, y))


def _column(values: list[Any]) -> Shaped[np.ndarray, " values"]:
    """NumPy would turn numbers among strings into strings."""
    kinds = {np.asarray(value).dtype.kind for value in values}
    return np.array(values, dtype=None if kinds <= set("iuf") or len(kinds) == 1 else object)
