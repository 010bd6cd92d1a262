"""`train --traffic`: a training that ends by learning from unlabelled texts."""

from typing import NamedTuple

import numpy as np

from jnovelty import detectors
from jnovelty.actions import adapt, judging, start
from jnovelty.actions.recipe import Recipe
from jnovelty.core import notices
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError, counted
from jnovelty.core.inputs import Inputs, check_kind, check_size
from jnovelty.core.kept import Kept
from jnovelty.core.labels import all_names, members
from jnovelty.core.rows import Role
from jnovelty.encoders import kinds
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import TAGGED_SHARE, ModelState
from jnovelty.inference.rules import Rule

RESTS_ON_POOL = (
    "Its false-alarm rate rests on the pool, since the labelled texts were chosen and are no "
    "random sample. If the pool has topics with no label, fewer novel texts are caught. An audit "
    "sets that right."
)
_INSTEAD = "Leave the traffic out"
_NOT_LEARNED = "the traffic is not learned"
_MOST_SCORED = 500  # rows of traffic, which lie in random order, to tell the flagged share from


class Traffic(NamedTuple):
    """Unlabelled inputs, as they were given."""

    inputs: Inputs
    source: str  # what a message calls them
    kept: Kept  # their values in the model's kept columns


def check_config(config: Config) -> None:
    """Raise an InputError if no model of this config learns from traffic as it is trained."""
    if kinds.takes_images(config):
        raise InputError(f"a training takes no images as traffic. {_INSTEAD}, and give it to adapt")
    method = config.methods[0]
    if not detectors.built_in(method).rejects:
        raise InputError(
            f"{method} cannot learn from traffic. {_INSTEAD}, or make kernel the first method"
        )


def check_recipe(recipe: Recipe, traffic: Traffic) -> None:
    """Raise an InputError if a model of the recipe's rows could not learn from the traffic."""
    labels = recipe.rows.labels
    classes = sorted(all_names(labels).difference(recipe.config.out_of_scope))
    classes_per_row = np.bincount(members(labels, classes).rows)
    examples, tagged = int(np.sum(classes_per_row > 0)), int(np.sum(classes_per_row > 1))
    has_tags = tagged / max(examples, 1) >= TAGGED_SHARE
    _check_rows(recipe.rows.inputs, recipe.of_names, has_tags, traffic)


def check_rebuild(old: ModelState, traffic: Traffic) -> None:
    """Raise an InputError if a model of the old one's rows could not learn from the traffic."""
    _check_rows(old.rows.inputs, old.rows.has_names, old.has_tags, traffic)


def _check_rows(examples: Inputs, has_names: bool, has_tags: bool, traffic: Traffic) -> None:
    if has_names:
        raise InputError(f"a model of class names cannot learn from traffic. {_INSTEAD}")
    if has_tags:
        raise InputError(
            f"a model with many rows of several labels cannot learn from traffic. {_INSTEAD}"
        )
    check_size(traffic.source, len(traffic.inputs), 0)
    check_kind(traffic.inputs, examples.shape[1:], traffic.source)
    if not start.has_content(traffic.inputs).any():
        raise InputError(f"{traffic.source} has no text to learn from")


def learn(model: ModelState, traffic: Traffic, force: bool = False) -> ModelState:
    """Adapt a model that was just trained, or tell why that would not help and return it as it is.

    Of very many texts only a sample is read, since a model holds few. `force` overrules the guard
    alone.
    """
    if not len(model.default_detector.calibration):
        notices.notify("unchanged", f"{_NOT_LEARNED}: the model has no calibration texts")
        return model
    inputs = model.encoder.accept(traffic.inputs, traffic.source)
    rows = start.sample_rows(inputs, max(start.MOST_TEXTS, adapt.MOST_TRAFFIC))
    encoded = model.encoder.encode(inputs[rows])
    unguarded = judging.deferred(model)
    heard: list[notices.Notice] = []
    with notices.sent_to(heard.append), notices.muted("few"):  # no one asked about drift
        adapted = adapt.adapt(unguarded, encoded, traffic.source, kept=traffic.kept[rows])
    for notice in heard:
        notices.notify(notice.kind, _reworded(notice, traffic), notice.texts)
    return model if adapted is unguarded else judging.concluded(model, adapted, force)


def how_much_is_flagged(model: ModelState) -> list[str]:
    """Say in a sentence how much of its traffic the model flags, if it holds any."""
    rows = np.flatnonzero(model.rows.of_role(Role.TRAFFIC))[:_MOST_SCORED]
    if not len(rows):
        return []
    scorer = scorer_of(model)
    with notices.muted():
        rule = scorer.resolve(Rule())
        share = scorer.flags(scorer.score_reading(model.rows.take(rows)), rule).mean()
    return [f"It flags about {share:.0%} of those unlabelled texts as novel."]


def _reworded(notice: notices.Notice, traffic: Traffic) -> str:
    """Put a notice of `adapt` in terms of a training, and of all the traffic that was given."""
    if notice.kind == "capped":
        return (
            f"{traffic.source} has {counted(len(traffic.inputs), 'text')}, and a model holds "
            f"{adapt.MOST_TRAFFIC:,}. It learns from a sample"
        )
    message = notice.message.replace("the model is unchanged", _NOT_LEARNED)
    return message.replace("add --force", "run `adapt --force`")
