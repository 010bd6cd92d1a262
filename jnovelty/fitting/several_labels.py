"""What a model with several labels a text is taught: each row's classes.

A row was not checked for a class that came after its label. Taken as a sure negative, every such
row that does belong to the class would outvote the few that name it. So its target is guessed.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.detectors.base import Examples, Method
from jnovelty.fitting.name_examples import with_names
from jnovelty.fitting.state import ModelState

# These were chosen on validation folds.
_UNCHECKED_ROWS = 300  # that show the guessing fit what most texts are like
_UNCHECKED_WEIGHT = 1.0  # of all those rows together, beside 1 for each checked row
_GUESS_RANGE = (0.15, 0.45)  # the outputs at which a guessed target starts to rise, and reaches 1

_SHARED_SHARE = 0.25  # of a class's rows that must have another, for it to be a tag among classes
_MOST_CHECKED_ROWS = 1_000  # in the guessing fit


def checked(model: ModelState) -> Bool[np.ndarray, "rows classes"]:
    """Tell for which classes each row was checked: those that existed when it got its label."""
    return model.rows.labelled_in[:, None] >= _checked_from(model)


def with_targets(
    model: ModelState, method: Method, examples: Examples, names: Examples | None
) -> Examples:
    """Give all the model's rows, as `examples` has them, a target for each class."""
    shape = len(model.rows), len(model.classes)
    targets = sparse.csr_array((np.ones(len(model.members.rows)), model.members), shape)
    examples = examples._replace(targets=targets)
    started = _checked_from(model)
    for change in np.unique(started[started > model.rows.labelled_in.min()]):
        classes = np.flatnonzero(started == change)
        unchecked = np.flatnonzero(model.rows.labelled_in < change)
        guesses = _guesses(model, method, examples, names, unchecked, classes)
        rows, columns = guesses.nonzero()
        entries = guesses[rows, columns], (unchecked[rows], classes[columns])
        targets = targets.maximum(sparse.csr_array(entries, shape))
    return examples._replace(targets=targets)


def _checked_from(model: ModelState) -> Int[np.ndarray, " classes"]:
    """Return for each class the change from which the rows count as checked for it.

    That is the first that gave it an example. But a class that mostly stands alone, among others
    that do, is not to be expected in a row with another label.
    """
    rows, classes = model.example_members
    first = np.full(len(model.classes), model.rows.labelled_in.max())
    np.minimum.at(first, classes, model.rows.labelled_in[rows])
    shared = np.bincount(classes, model.shared_rows[rows]) / model.class_sizes
    return first if model.has_tags else np.where(shared >= _SHARED_SHARE, first, 0)


def _guesses(
    model: ModelState,
    method: Method,
    examples: Examples,
    names: Examples | None,
    unchecked: Int[np.ndarray, " unchecked"],
    classes: Int[np.ndarray, " later"],
) -> Float[np.ndarray, "unchecked later"]:
    """Guess the unchecked rows' targets for some later classes, from the rows that were checked.

    Those are mostly of the new classes, so some unchecked rows join them as weak negatives. The
    audit stays out, so that its labels do not come back to it through the guesses.
    """
    assert examples.targets is not None
    copies = model.rows.copies
    is_unchecked = np.isin(np.arange(len(copies)), unchecked)
    may_teach = model.is_example | model.is_out_of_scope
    checked_rows = np.flatnonzero(may_teach & ~is_unchecked)
    of_classes = examples.targets[checked_rows][:, classes].toarray()
    groups = np.where(of_classes.any(axis=1), of_classes.argmax(axis=1), -1)
    turns = sampling.rank_in_class(groups, copies[checked_rows].astype(float))
    checked_rows = checked_rows[np.argsort(turns, kind="stable")[:_MOST_CHECKED_ROWS]]
    weak_rows = np.flatnonzero(may_teach & is_unchecked)
    weak_rows = weak_rows[np.argsort(copies[weak_rows], kind="stable")[:_UNCHECKED_ROWS]]

    weights = np.ones(len(copies))
    weights[weak_rows] = _UNCHECKED_WEIGHT / max(len(weak_rows), 1)
    sample = examples._replace(weights=weights, core=None, cache=None, are_tags=True)
    sample = with_names(sample.take(np.append(checked_rows, weak_rows)), names)
    # With no labels the outputs are not evened out, and stay on the scale of the targets.
    sample = sample._replace(labels=np.full(len(sample.labels), -1))
    state = method.fit(sample, model.config.detectors, model.config.seed)
    outputs = method.predict(state, examples.features.take(unchecked), with_outputs=True).outputs
    assert outputs is not None
    return np.interp(outputs[:, classes], _GUESS_RANGE, (0, 1))
