"""What a model and an export can both do. It needs no JAX."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, TypeAlias

from jnovelty.core.inputs import Inputs, Labelled, as_labelled
from jnovelty.inference import evaluate, stream
from jnovelty.inference.judge import Detections, Judge
from jnovelty.inference.rules import Rule
from jnovelty.inference.settling import settled

# Any column of strings, a matrix with one precomputed embedding a row, or images.
Texts: TypeAlias = Iterable[Any]
Labels: TypeAlias = Iterable[Any]


class Applied(ABC):
    @abstractmethod
    def _judge(self, method: str | None) -> Judge: ...

    @abstractmethod
    def _accept(self, texts: Texts, source: str) -> Inputs: ...

    def _labelled(self, texts: Texts, labels: Labels, source: str) -> Labelled:
        return as_labelled(self._accept(texts, source), labels, source)

    def detect(
        self,
        texts: Texts,
        method: str | None = None,
        *,
        false_alarm_rate: float | None = None,
        budget: int | None = None,
        published_rule: bool = False,
        explain: bool = False,
        target_precision: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """Classify texts, and flag those of no known class.

        About `false_alarm_rate` of known texts get flagged. With `budget`, just that many texts
        do, the most novel. With `published_rule`, the method's own rule decides. With
        `target_precision`, that share of the predictions is right. With none, the rule is the one
        that `calibrate` stored, or a rate of 0.10. `explain` adds the examples and words behind
        each decision, and `top` that many of the best classes.
        """
        judge, inputs = self._judge(method), self._accept(texts, "the input")
        asked = Rule(false_alarm_rate, budget, published_rule, target_precision)
        rule, extras = settled(asked, judge), stream.Extras(explain, top)
        [found] = stream.detect(judge, lambda: [inputs], rule, extras)
        return found

    def evaluate(
        self,
        texts: Texts,
        labels: Labels,
        method: str | None = None,
        *,
        false_alarm_rate: float | None = None,
        published_rule: bool = False,
        target_precision: float | None = None,
    ) -> dict[str, Any]:
        """Open-set figures on labelled texts. A label that the model does not know is novel."""
        rows = self._labelled(texts, labels, "the test data")
        rule = Rule(false_alarm_rate, published=published_rule, precision=target_precision)
        return evaluate.evaluate(self._judge(method), rows, rule).figures
