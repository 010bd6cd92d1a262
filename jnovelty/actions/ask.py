"""Choosing the texts of a pool to label: those most worth a label, or a random audit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from jaxtyping import Int, Shaped

from jnovelty.actions.adviser import Advice, Adviser, adviser_of, first_adviser
from jnovelty.actions.start import Start, begin, has_content, sample_rows
from jnovelty.clustering import base
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.backend import label_sets, scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.fitting.survey import is_labelled

RANDOM = "random"  # the reason for each question of an audit


@dataclass(frozen=True, eq=False)
class Questions:
    """Texts to label, the most useful first."""

    rows: Int[np.ndarray, " asked"]
    """Their places in the pool."""
    suggestion: Shaped[np.ndarray, " asked"]
    """The likeliest label, or a name made of keywords for a region that nothing explains.
    Each is a list if the model has several labels a text. With no model, it may be None."""
    reason: Shaped[np.ndarray, " asked"]
    """Why each is asked: `unexplained`, `doubtful` or `random`."""
    left: dict[str, int] | None
    """Before these are answered: the `regions` of the pool that no label explains, the
    `unexplained` texts in them, and the other texts that are `doubtful`. None for an audit."""
    part: Shaped[np.ndarray, " asked"]
    """For a partly novel message, the novel request that is asked about. Otherwise None."""

    def __len__(self) -> int:
        return len(self.rows)


def check(count: int) -> None:
    """Raise an InputError unless `count` is a number of texts that can be asked for."""
    is_whole_number = isinstance(count, Integral) and not isinstance(count, bool)
    if not (is_whole_number and 1 <= count <= base.SAMPLE):
        raise InputError(f"ask for 1 to {base.SAMPLE:,} texts, not {count!r}")


def ask(model: ModelState, pool: Encoded, count: int) -> Questions:
    """Choose up to `count` texts of the pool that are most worth a label."""
    adviser = adviser_of(model, pool)
    return _questions(adviser, adviser.advice({}, count=count), model.has_several_labels)


def ask_first(
    config: Config,
    inputs: Inputs,
    count: int,
    random: bool,
    encode: Callable[[Start, Inputs], Encoded],
    encoder: Encoder | None = None,
) -> Questions:
    """Choose up to `count` texts that stand for a pool with no model, or draw them at `random`.

    `encode` gets the pool, or a sample of a large one. A random draw encodes and suggests nothing.
    A benchmark can give an `encoder` that has met the texts before.
    """
    if random:
        rows = shuffled(has_content(inputs), config.seed)[:count]
        return _drawn(rows, np.full(len(rows), None))
    rows = sample_rows(inputs)
    start = begin(config, inputs[rows], encoder)
    adviser = first_adviser(start, encode(start, inputs[rows]))
    questions = _questions(adviser, adviser.opening(count), has_several_labels=False)
    return replace(questions, rows=rows[questions.rows])


def _questions(adviser: Adviser, advice: Advice, has_several_labels: bool) -> Questions:
    return Questions(
        rows=advice.rows,
        suggestion=_as_column(adviser.suggestions(advice), has_several_labels),
        reason=np.array(advice.reasons, object),
        left=advice.left,
        part=adviser.parts[advice.rows],
    )


def _as_column(
    suggestions: list[list[str]], has_several_labels: bool
) -> Shaped[np.ndarray, " asked"]:
    """Keep each list of names if a text can have several labels, and else its first, if any."""
    if has_several_labels:
        return np.fromiter(suggestions, object)
    return np.array([names[0] if names else None for names in suggestions], object)


def audit_order(model: ModelState, pool: Reading) -> Int[np.ndarray, " rows"]:
    """Return the rows with no label yet, in random order, without the empty texts."""
    eligible = ~is_labelled(model, pool.ids, pool.copies) & ~model.erased.texts.contains(pool.ids)
    if model.encoder.takes == "texts":
        eligible &= has_content(pool.texts)
    return shuffled(eligible, model.config.seed)


def shuffled(eligible: Mask, seed: int) -> Int[np.ndarray, " rows"]:
    """Return the eligible rows in random order. A text that came often is drawn as often."""
    order = np.random.default_rng(seed).permutation(len(eligible))
    return order[eligible[order]]


def at_random(model: ModelState, inputs: Inputs, count: int) -> Questions:
    """Draw up to `count` texts for an audit. Only the chosen texts are encoded."""
    pool = model.encoder.read(inputs)
    rows = audit_order(model, pool)[:count]
    scored = scorer_of(model).score_reading(pool.take(rows))
    return _drawn(rows, _as_column(label_sets(model, scored), model.has_several_labels))


def _drawn(rows: Int[np.ndarray, " asked"], suggestion: Shaped[np.ndarray, " asked"]) -> Questions:
    return Questions(
        rows=rows,
        suggestion=suggestion,
        reason=np.full(len(rows), RANDOM, object),
        left=None,
        part=np.full(len(rows), None),
    )
