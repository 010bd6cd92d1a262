"""`train`: making a `Model` in Python."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from jnovelty.actions import rebuild
from jnovelty.actions import traffic as from_traffic
from jnovelty.actions import train as training
from jnovelty.actions.recipe import Recipe, configure_for_language
from jnovelty.actions.traffic import Traffic
from jnovelty.api.editing import Columns
from jnovelty.api.model import Model
from jnovelty.core.config import Config, ConfigSource, TuneLayers, cleaning_steps, load_config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, Labels, Texts, as_inputs, as_labelled, one_or_several
from jnovelty.core.kept import as_kept
from jnovelty.core.labels import has_several
from jnovelty.encoders import kinds
from jnovelty.tables.classes import as_classes
from jnovelty.tables.images import as_images


class _NotGiven(str):
    """A default that can be told from the same value as given."""


_DEFAULT_PRESET = _NotGiven("default")


def train(
    texts: Texts | None = None,
    labels: Labels | None = None,
    *,
    classes: Iterable[Any] | None = None,
    config: ConfigSource | None = _DEFAULT_PRESET,
    encoder: str | os.PathLike[str] | None = None,
    tune_layers: TuneLayers | None = None,
    methods: Sequence[str] | None = None,
    validation: tuple[Texts, Labels] | None = None,
    seed: int | None = None,
    out_of_scope: Labels = (),
    clean: str | Sequence[str] = (),
    mend_typos: bool | None = None,
    keep_columns: Columns | Sequence[str] | None = None,
    from_model: Model | None = None,
    force: bool = False,
    traffic: Texts | None = None,
) -> Model:
    """Train on labelled texts, images or embeddings, on `classes` alone, or on a model's rows.

    `classes` is a list of names, or a dict of names and descriptions. `config` is a preset's name,
    a YAML file or a dict, and the other settings override it. `validation` gives the texts and
    labels that set the threshold, in place of held-out rows. Rows with an `out_of_scope` label
    belong to no class. `clean="none"` keeps markup and filler. `keep_columns` maps the name of
    each column that is to be stored with the rows to its values.

    `traffic` has unlabelled texts, such as the pool that the labelled ones came from. The model
    then learns from those too, as by `Model.adapt`, and holds them.

    With no preset and no encoder, texts that are mostly not English get the preset `multilingual`.

    With `from_model`, its rows, rule and history are kept, and so are the settings that are not
    given. `keep_columns` then only names further columns, for later rows. `force` overrules that
    model's guard.
    """
    options: dict[str, Any] = {
        "encoder": None if encoder is None else os.fspath(encoder),
        "tune_layers": tune_layers,
        "methods": methods,
        "seed": seed,
        "out_of_scope": one_or_several(out_of_scope) or None,
        "clean": cleaning_steps(one_or_several(clean)),
        "mend_typos": mend_typos,
        "keep_columns": None if keep_columns is None else one_or_several(keep_columns),
    }
    source = None if config is _DEFAULT_PRESET else config
    if from_model is not None:
        has_data = any(given is not None for given in (texts, labels, classes, validation))
        if has_data or not isinstance(from_model, Model):
            raise InputError("from_model must be a Model, with no texts, classes or validation")
        if hasattr(keep_columns, "items"):
            raise InputError(
                "with from_model, keep_columns is a list of names. Give the values to accommodate"
            )
        return _rebuilt(from_model, source, options, traffic, force)
    if force:
        raise InputError("force goes with from_model, whose guard it overrules")

    held_out = None
    if classes is not None and all(given is None for given in (texts, labels, methods, validation)):
        rows = as_classes(classes)
    elif classes is not None or texts is None or labels is None:
        raise InputError("give texts and labels, or else classes with no validation and no methods")
    elif validation is not None and len(validation) != 2:
        raise InputError("validation must be a pair: (texts, labels)")
    else:
        read = as_images if kinds.takes_images(load_config(source or "default")) else as_inputs
        rows = as_labelled(read(texts), labels, "the training data")
        if validation is not None:
            held_out = as_labelled(
                read(validation[0]), validation[1], "the validation data", has_several(rows.labels)
            )
    settings = configure_for_language(rows, source, **options)
    if classes is None:
        rows = _with_kept(rows, keep_columns, settings.keep_columns)
        held_out = held_out and _with_kept(held_out, None, settings.keep_columns)
    recipe = Recipe(settings, rows, held_out, of_names=classes is not None)
    if traffic is None:
        return Model(training.train(recipe))
    unlabelled = _as_traffic(traffic, settings)
    from_traffic.check_recipe(recipe, unlabelled)
    return Model(from_traffic.learn(training.train(recipe), unlabelled))


def _rebuilt(
    old: Model,
    source: ConfigSource | None,
    options: dict[str, Any],
    traffic: Texts | None,
    force: bool,
) -> Model:
    """Train on another model's rows, and then learn from any traffic."""
    unlabelled = None
    if traffic is not None:
        config = rebuild.configure(old._state, source, options)
        unlabelled = _as_traffic(traffic, config)
        from_traffic.check_rebuild(old._state, unlabelled)
    state = rebuild.rebuild(old._state, source, options, force=force)
    if unlabelled:
        state = from_traffic.learn(state, unlabelled, force)
    return Model(state, home=old._home)


def _as_traffic(given: Texts, config: Config) -> Traffic:
    from_traffic.check_config(config)
    name = "the traffic"
    inputs = as_inputs(given)
    return Traffic(inputs, name, as_kept({}, config.keep_columns, len(inputs), name))


def _with_kept(rows: Labelled, given: Any, columns: Sequence[str]) -> Labelled:
    kept = as_kept({} if given is None else given, columns, len(rows.labels), rows.source)
    return rows._replace(kept=kept)
