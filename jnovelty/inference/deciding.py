"""Applying a `settled` rule to scores."""

import numpy as np

from jnovelty.core.rows import Mask
from jnovelty.inference import p_values, remarks, rules
from jnovelty.inference.judge import Detections, Judge, Scored
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Standard


def flags(rule: Rule, standard: Standard, scored: Scored) -> Mask:
    return rules.flags(rule, scored.score, standard.calibration, scored.blank)


def decided(judge: Judge, scored: Scored, rule: Rule, novel: Mask) -> Detections:
    nearest = np.array(judge.classes, object)[scored.nearest]
    doubtful = None if rule.cut is None else ~novel & (scored.score > rule.cut)
    prediction = nearest.copy()
    prediction[novel if doubtful is None else novel | doubtful] = None
    p_value = p_values.p_values(scored.score, judge.standard.calibration)
    known = prediction, novel, nearest, scored.score, p_value, scored.truncated
    return Detections(*known, doubtful=doubtful, top=scored.top)


def detections(judge: Judge, scored: Scored, rule: Rule) -> Detections:
    """Of one whole batch."""
    remarks.on_inputs(judge, remarks.counted_in(scored))
    return decided(judge, scored, rule, flags(rule, judge.standard, scored))
