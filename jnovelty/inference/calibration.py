"""A detector's calibration: what its scores are measured against, and where they are overridden."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64

from jnovelty.core.rows import Keys, Mask
from jnovelty.inference import probability, rules
from jnovelty.inference.p_values import flattening_power, p_values
from jnovelty.inference.probability import Evidence, Probabilities
from jnovelty.inference.rules import Rule

# The class of a text that has none, and of a score from a format that did not keep its class.
NO_CLASS = -1


class Outcome(IntEnum):
    """What an audit row is, if it is given its nearest class. Saved models hold these numbers."""

    RIGHT = 0
    WRONG = 1
    OUT_OF_SCOPE = 2
    NOVEL = 3


class Assessed(NamedTuple):
    """All that a rule reads of some texts."""

    score: Float[np.ndarray, " rows"]
    nearest: Int[np.ndarray, " rows"]
    probability: Probabilities
    blank: Mask  # nothing in it can be read


def _empty(dtype: type) -> Callable[[], np.ndarray]:
    return lambda: np.empty(0, dtype)


@dataclass(frozen=True, eq=False)
class Audit:
    """The audit's rows, each scored as a new text would be."""

    scores: Float[np.ndarray, " audited"] = field(default_factory=_empty(float))
    classes: Int[np.ndarray, " audited"] = field(default_factory=_empty(np.int32))  # the true ones
    outcomes: Int[np.ndarray, " audited"] = field(default_factory=_empty(np.int8))
    nearest: Int[np.ndarray, " audited"] = field(default_factory=_empty(np.int32))
    # Each by a fit without its row.
    probabilities: Float[np.ndarray, " audited"] = field(default_factory=_empty(float))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def assessed(self) -> Assessed:
        return Assessed(self.scores, self.nearest, self.probabilities, np.zeros(len(self), bool))

    @property
    def is_right(self) -> Mask:
        return self.outcomes == Outcome.RIGHT

    @property
    def is_novel(self) -> Mask:
        """Which rows are of no class, be they out of scope or of a new topic."""
        return self.outcomes >= Outcome.OUT_OF_SCOPE


@dataclass(frozen=True, eq=False)
class Overrides:
    """The texts of which a model knows better than its detector, by their sorted `Rows.copies`."""

    # Texts that came again and again, and the class of each.
    repeated: UInt64[np.ndarray, " repeated"] = field(default_factory=_empty(np.uint64))
    repeated_classes: Int[np.ndarray, " repeated"] = field(default_factory=_empty(np.int32))
    usual_margin: float = 0.0  # the median of the known texts, which a repeated one gets at least
    # The traffic that the detector learned from, as it is scored when left out.
    traffic: UInt64[np.ndarray, " traffic"] = field(default_factory=_empty(np.uint64))
    traffic_scores: Float[np.ndarray, " traffic"] = field(default_factory=_empty(float))
    traffic_classes: Int[np.ndarray, " traffic"] = field(default_factory=_empty(np.int32))
    traffic_margins: Float[np.ndarray, " traffic"] = field(default_factory=_empty(float))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The scores of known texts that a detector had not seen, each with its true class.

    It turns a new score into a p-value and a probability, and a rule into flags.
    """

    scores: Float[np.ndarray, " known"]  # ascending
    classes: Int[np.ndarray, " known"]  # of several, the nearest if that is among them
    nearest: Int[np.ndarray, " known"]
    probabilities: Float[np.ndarray, " known"]
    on_audit: bool = False  # whether these are the audit's known texts
    on_feedback: bool = False  # whether some had to be drawn from feedback
    on_traffic: bool = False  # whether the scores are those of the pool that the labels cover
    # If the audit sets the threshold, the ascending scores of the examples that otherwise would.
    example_scores: Float[np.ndarray, " examples"] = field(default_factory=_empty(float))
    audit: Audit = field(default_factory=Audit)
    overrides: Overrides = field(default_factory=Overrides)
    class_sizes: Int[np.ndarray, " classes"] = field(default_factory=_empty(np.int64))
    probability_weights: Float[np.ndarray, "factors 3"] = field(default_factory=_empty(float))
    label_threshold: float = np.inf  # a further class with so much output is a label too
    usual_output: float = 1.0  # the median of the known texts' best outputs
    cut_threshold: float = np.inf  # a message that gains more by a cut has several requests

    def __len__(self) -> int:
        return len(self.scores)

    def p_values(self, scores: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """Return for each score the share of known texts that look at least as novel."""
        return p_values(scores, self.scores)

    def smooth_p_values(self, scores: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """Return p-values that depend less on the luck of a small audit, and promise nothing.

        They are the examples' p-values, raised to the power that fits the audit's known texts.
        """
        if len(self.example_scores) <= len(self):
            return self.p_values(scores)
        power = flattening_power(p_values(self.scores, self.example_scores))
        return p_values(scores, self.example_scores) ** power

    @property
    def known(self) -> Assessed:
        return Assessed(self.scores, self.nearest, self.probabilities, np.zeros(len(self), bool))

    @property
    def ranks_by_probability(self) -> bool:
        """Whether it has an audit with probabilities. Release 0.2 stored the scores alone."""
        return bool(len(self.audit) and len(self.probability_weights))

    def assess(self, evidence: Evidence, blank: Mask) -> Assessed:
        """Add the probability to evidence that was overridden already."""
        chances = probability.probabilities(self.probability_weights, evidence)
        return Assessed(evidence.score, evidence.nearest, chances * ~blank, blank)

    def doubts(self, texts: Assessed) -> Float[np.ndarray, " rows"]:
        """Return the values by which a target precision routes texts, the lowest first."""
        return -texts.probability if self.ranks_by_probability else texts.score

    def flags(self, rule: Rule, texts: Assessed) -> Mask:
        """Tell which texts are novel by a resolved rule."""
        novel = rules.flags(rule, texts.score, self.scores, texts.blank)
        for number, threshold in rule.class_thresholds:
            novel = np.where(texts.nearest == number, texts.score > threshold, novel)
        if rule.cut is not None:
            novel &= self.doubts(texts) > rule.cut
        return novel if rule.budget is not None else novel | texts.blank

    def override(self, evidence: Evidence, copies: Keys, blank: Mask) -> Evidence:
        """Correct a detector's evidence for stored traffic, repeated texts and blank ones."""
        novelty, nearest, margin = (column.copy() for column in evidence)

        # Stored traffic was taught as of no class, which would make even known texts look novel.
        is_stored, places = _look_up(copies, self.overrides.traffic)
        novelty[is_stored] = self.overrides.traffic_scores[places]
        nearest[is_stored] = self.overrides.traffic_classes[places]
        margin[is_stored] = self.overrides.traffic_margins[places]

        if len(self):
            # A text that came again and again is known, however unlike the rest of its class.
            is_repeated, places = _look_up(copies, self.overrides.repeated)
            median = self.scores[[(len(self) - 1) // 2, len(self) // 2]].mean()
            novelty[is_repeated] = np.minimum(novelty[is_repeated], median)
            nearest[is_repeated] = self.overrides.repeated_classes[places]
            margin[is_repeated] = np.maximum(margin[is_repeated], self.overrides.usual_margin)

            # A text with no known word has a meaningless embedding, which may land anywhere.
            highest = self.scores[-1]
            novelty[blank] = np.maximum(novelty[blank], highest + 1e-6 * max(abs(highest), 1))
        return Evidence(novelty, nearest, margin)

    def usual_scores(self, *outcomes: Outcome) -> Float[np.ndarray, " usual"]:
        """Return the scores of the audit's rows with these outcomes, if the audit sets the rate.

        Their like is to be expected in the traffic.
        """
        return self.audit.scores[np.isin(self.audit.outcomes, outcomes) & self.on_audit]

    def expected_share(self, rule: Rule, *outcomes: Outcome) -> tuple[float, int]:
        """Return the share of texts that the rule should flag, and the rows that this rests on.

        Beside the known texts, the audit's rows with these outcomes count.
        """
        false_alarms = float(self.flags(rule, self.known).sum())
        if rule.rate and rule.cut is None:
            # Each calibration score has itself above it, which a new text has not.
            by_rate = self.flags(Rule(rule.rate), self.known).sum()
            false_alarms += len(self) * rule.rate - by_rate
        is_usual = np.isin(self.audit.outcomes, outcomes) & self.on_audit
        flagged = self.flags(rule, self.audit.assessed)[is_usual]
        rows = len(self) + len(flagged)
        return float(false_alarms + flagged.sum()) / rows, rows

    def false_alarm_chances(
        self, scores: Float[np.ndarray, " rows"], nearest: Int[np.ndarray, " rows"], flagged: Mask
    ) -> Float[np.ndarray, " rows"]:
        """Estimate for each row of a batch the chance that it is a known text.

        That is the share that is expected of the other rows which are as novel and near the same
        class. The accepted rows tell how many known texts a class has. With none, none is expected.
        """
        if flagged.all() or not len(self):
            return np.zeros(len(scores))
        # A p-value cannot fall below 1 / (n + 1), which in a large input would explain any group.
        # Past the calibration scores it falls on as fast as it does among their top tenth.
        top = self.scores[-max(2, len(self) // 10) :]
        beyond = np.maximum(scores - top[-1], 0) / (np.mean(top - top[0]) or np.inf)
        p = self.p_values(scores) * np.exp(-beyond)
        accepted = np.bincount(nearest, ~flagged)[nearest]
        known = accepted / (1 - min(p[flagged].max(initial=0), 0.5))
        keys = np.sort(2 * nearest + p)  # by class, and within it by p-value
        as_novel = np.searchsorted(keys, 2 * nearest + p, "right")
        others = as_novel - np.searchsorted(keys, 2 * nearest) - 1
        return np.minimum(known * p / np.maximum(others, 0.5), 1)


def _look_up(keys: Keys, ascending: Keys) -> tuple[Mask, Int[np.ndarray, " found"]]:
    """Tell which keys are among the ascending ones, and where each of those is."""
    places = np.searchsorted(ascending, keys)
    found = np.searchsorted(ascending, keys, "right") > places
    return found, places[found]
