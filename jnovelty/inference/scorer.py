"""The one way from inputs to answers, for a model and for an export.

read -> predict -> override -> apply the rule
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Int

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.notices import notify
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Keys, Mask, Reading
from jnovelty.inference import remarks, rules
from jnovelty.inference.calibration import Calibration
from jnovelty.inference.detections import Detections, Ranking, Scored
from jnovelty.inference.p_values import DEFAULT_RATE
from jnovelty.inference.rules import Rule
from jnovelty.tables.spool import Spool


class Reader(Protocol):
    """What checks and tokenizes inputs: a model's encoder, or an export's `TextReader`."""

    @property
    def most_tokens(self) -> int | None: ...

    def accept(self, given: Any, source: str) -> Inputs: ...

    def read(self, inputs: Inputs) -> Reading: ...

    def foreign(self, reading: Reading) -> Mask: ...


class Backend(Protocol):
    """All that differs between a model, which runs in JAX, and an export, which runs in ONNX."""

    @property
    def reader(self) -> Reader: ...

    @property
    def markup(self) -> Mapping[str, float]:
        """For each step of cleaning that is off, the share of the training texts that need it."""

    @property
    def labelled_copies(self) -> Keys:
        """The `copies` of the labelled rows, as far as they are known."""

    @property
    def published_methods(self) -> Sequence[str]:
        """The methods at hand whose authors gave a rule of their own."""

    def predict(self, reading: Reading, with_outputs: bool) -> Prediction:
        """Embed the inputs, and run the detector on them."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """One method of a model or an export, ready to answer."""

    backend: Backend
    method: str
    classes: Sequence[str]
    original: Bool[np.ndarray, " classes"]  # those that the false-alarm promise covers
    calibration: Calibration
    stored_rule: Rule
    needs_examples: bool = True  # False if its published rule can stand in for calibration rows
    reads_ngrams: bool = False

    def accept(self, given: Any, source: str) -> Inputs:
        """Check what a user gave. `source` is what a message calls it."""
        return self.backend.reader.accept(given, source)

    def resolve(self, asked: Rule) -> Rule:
        """Turn the rule that was asked for, or else the stored one, into one that can be applied.

        What is asked and cannot be kept is an error. The stored rule gives way, with a notice.
        """
        rules.check(asked)
        if asked.published and self.method not in self.backend.published_methods:
            others = ", ".join(self.backend.published_methods)
            advice = f". These have: {others}" if others else ""
            raise InputError(f"{self.method} has no published rule{advice}")
        precision = self.stored_rule.precision if asked == Rule() else asked.precision
        if precision:
            # Imported here, since an export starts quicker without SciPy.
            from jnovelty.inference.precision import rule_for_precision

            return rule_for_precision(precision, self.calibration, insist=bool(asked.precision))
        if asked.is_by_rate and not len(self.calibration) and not self.needs_examples:
            problem = "the model has no calibration examples, so no false-alarm rate holds"
            if asked.rate is not None:
                raise InputError(f"{problem}. Use a budget, or train a model on examples")
            notify("rate", f"{problem}. Using {self.method}'s own rule")
            return Rule(published=True)
        return rules.usable(asked, len(self.calibration), self.stored_rule.rate or DEFAULT_RATE)

    def score(self, inputs: Inputs, top: int | None = None) -> Scored:
        """Read and score accepted inputs, with `top` of the best classes for each."""
        return self.score_reading(self.backend.reader.read(inputs), top)

    def score_reading(self, reading: Reading, top: int | None = None) -> Scored:
        """Score inputs that were read already."""
        blank = unreadable(reading, self.reads_ngrams)
        prediction = self.backend.predict(reading, with_outputs=top is not None)
        novelty, nearest, outputs = self.calibration.override(prediction, reading.copies, blank)
        ranked = None
        if top is not None and outputs is not None:
            ranked = _best_classes(self.classes, outputs, nearest, top)
        return Scored(
            score=novelty,
            nearest=nearest,
            truncated=reading.truncated,
            blank=blank,
            foreign=self.backend.reader.foreign(reading),
            inputs=reading.inputs,
            copies=reading.copies,
            top=ranked,
        )

    def flags(self, scored: Scored, rule: Rule) -> Mask:
        """Tell which inputs are novel by a resolved rule."""
        return self.calibration.flags(rule, scored.score, scored.blank)

    def decide(self, scored: Scored, rule: Rule, novel: Mask | None = None) -> Detections:
        """Apply a resolved rule. `novel` gives the flags, if a larger batch has settled them."""
        novel = self.flags(scored, rule) if novel is None else novel
        doubtful = None if rule.cut is None else ~novel & (scored.score > rule.cut)
        nearest = np.array(self.classes, object)[scored.nearest]
        prediction = nearest.copy()
        prediction[novel if doubtful is None else novel | doubtful] = None
        return Detections(
            prediction=prediction,
            novel=novel,
            nearest=nearest,
            score=scored.score,
            p_value=self.calibration.p_values(scored.score),
            truncated=scored.truncated,
            doubtful=doubtful,
            top=scored.top,
        )

    def note_inputs(self, counts: Counter[str]) -> None:
        """Tell the user of inputs that were not read well, from the counts of `remarks.count`."""
        remarks.on_inputs(counts, self.backend.reader.most_tokens)
        if remarks.has_much_markup(counts):  # the training texts are searched only then
            remarks.on_markup(counts, self.backend.markup)

    def detect(self, inputs: Inputs, asked: Rule, top: int | None = None) -> Detections:
        """Score and decide one batch of accepted inputs."""
        [found] = self.detect_chunks([inputs], self.resolve(asked), top)
        return found

    def detect_chunks(
        self, chunks: Iterable[Inputs], rule: Rule, top: int | None = None
    ) -> Iterator[Detections]:
        """Score each chunk of inputs, and yield its decisions by a resolved rule.

        The notices are of all the chunks, and come after the last.
        """
        check_top(top)
        all_scored: Iterable[Scored] = (self.score(chunk, top) for chunk in chunks)
        budget_flags = None
        if rule.budget is not None:  # no row can be decided before the last is scored
            all_scored = Spool(all_scored)
            scores = np.concatenate([[], *(scored.score for scored in all_scored)])
            budget_flags = rules.within_budget(scores, rule.budget)
        counts: Counter[str] = Counter()
        for scored in all_scored:
            novel = None
            if budget_flags is not None:
                novel, budget_flags = np.split(budget_flags, [len(scored.score)])
            found = self.decide(scored, rule, novel)
            counts += remarks.count(scored) + Counter(flagged=int(found.novel.sum()))
            yield found
        self.note_inputs(counts)
        remarks.on_flags(self.calibration, rule, counts["flagged"], counts["rows"])


def check_top(top: int | None) -> None:
    """Raise an InputError unless `top` is a number of classes, or None."""
    if top is not None and not (isinstance(top, Integral) and top > 0):
        raise InputError(f"top must be a number of classes, 1 or more, not {top!r}")


def unreadable(reading: Reading, by_ngrams: bool) -> Mask:
    """Tell which inputs have nothing to score. N-grams can read any script, and tokens cannot."""
    if by_ngrams:
        return np.array([not text.strip() for text in reading.inputs], bool)
    return reading.blank


def _best_classes(
    classes: Sequence[str], outputs: Outputs, nearest: Int[np.ndarray, " rows"], count: int
) -> list[Ranking]:
    """Rank each row's classes by their outputs, with its nearest class first."""
    is_nearest = np.arange(outputs.shape[1])[None] == nearest[:, None]
    order = np.argsort(np.where(is_nearest, -np.inf, -outputs), axis=1, kind="stable")[:, :count]
    return [
        [{"label": classes[number], "score": round(float(row[number]), 4)} for number in best]
        for row, best in zip(outputs, order, strict=True)
    ]
