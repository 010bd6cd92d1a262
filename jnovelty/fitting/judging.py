"""A model as the `Judge` that `answers` works with."""

from functools import partial

from jnovelty import detectors
from jnovelty.core.rows import Encoded
from jnovelty.encoders.base import encode
from jnovelty.fitting import detect
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference import remarks
from jnovelty.inference.judge import Judge, Scored
from jnovelty.inspection.explain import explained
from jnovelty.text.reader import TextReader


def judge_of(parts: Parts, fitted: Fitted | None = None) -> Judge:
    """By its default method, unless another is given."""
    own, encoder = fitted or parts.detectors[parts.config.methods[0]], parts.encoder
    return Judge(
        method=own.method.name,
        classes=parts.classes,
        original=parts.original,
        standard=own,
        rule=parts.rule,
        score=lambda inputs, top: detect.score(parts, own, encode(encoder, inputs), top),
        explained=partial(explained, parts, own),
        published=detectors.with_published_rule(),
        needs_examples=own.method.needs_examples,
        max_tokens=encoder.most_tokens if isinstance(encoder, TextReader) else None,
        markup=lambda: parts.markup,
        seen=parts.labelled_copies,
    )


def scored_with_notices(parts: Parts, given: Encoded) -> Scored:
    """By the default method."""
    scored = detect.score(parts, parts.detectors[parts.config.methods[0]], given)
    remarks.on_inputs(judge_of(parts), remarks.counted_in(scored))
    return scored
