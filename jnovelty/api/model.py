"""The Python interface to the loop: train, detect, discover, accommodate, edit."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jnovelty.actions import accommodate, adapt, ask, calibrate, discover, edit, forget
from jnovelty.actions import train as training
from jnovelty.actions.ask import Questions
from jnovelty.actions.discover import Discovery
from jnovelty.actions.recipe import Recipe, configure
from jnovelty.api.applied import Applied, Labels, Texts
from jnovelty.core.config import ConfigSource, TuneLayers, load_config
from jnovelty.core.errors import InputError, needed
from jnovelty.core.inputs import (
    Inputs,
    Labelled,
    as_inputs,
    as_labelled,
    as_strings,
    check_size,
    spell,
)
from jnovelty.core.rows import Embeddings, Encoded, as_roles
from jnovelty.detectors.base import Method
from jnovelty.encoders.base import encode
from jnovelty.fitting import refit
from jnovelty.fitting.judging import judge_of
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.judge import Judge
from jnovelty.inference.rules import Rule
from jnovelty.inspection import compare, describe, drift, listing
from jnovelty.store import cache, folder
from jnovelty.tables.classes import as_classes
from jnovelty.tables.images import as_images


class Model(Applied):
    """A classifier that knows when a text is of none of its classes.

    Get one from `train` or `load`. It never changes: each edit gives a new one.
    """

    def __init__(self, parts: Parts, version: int | None = None, home: Path | None = None) -> None:
        self._parts, self._version = parts, version  # that of the folder that it was read from
        self._home = home  # the folder that it, or the model that it was made from, was read from
        self._fitted = dict(parts.detectors)  # grows by those fitted on demand

    def _changed(self, parts: Parts) -> "Model":
        return Model(parts, home=self._home)

    def _rows_in_folder(self) -> list[Labelled]:
        return folder.all_rows_in(self._home) if self._home else []

    def __repr__(self) -> str:
        return (
            f"<jnovelty.Model: {len(self.classes)} classes, method {self._parts.config.methods[0]}>"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """Sorted at training; accommodated classes follow."""
        return self._parts.classes

    def info(self) -> dict[str, Any]:
        """Classes, encoder, config and history. An accommodation's report is its history entry."""
        return describe.describe(self._parts)

    def embed(self, texts: Texts) -> Embeddings:
        """The vector by which the model knows each text, after its cleaning."""
        return self._encoded(texts, "the input").embeddings

    def drift(self, texts: Texts) -> dict[str, Any]:
        """Whether unlabelled traffic is `steady`, has `new-topics`, or is `reworded`."""
        return drift.drift(self._parts, self._encoded(texts, "the traffic"), "the traffic")

    def adapt(self, texts: Texts, *, force: bool = False) -> "Model":
        """Learn from unlabelled traffic, which the model then holds: what is novel, and by guessed
        labels, more of the classes that `accommodate` added.

        Where that would not help, it warns and changes nothing. `force` overrules the doubt about
        reworded traffic.
        """
        given = self._pool(texts, "the traffic")
        return self._changed(adapt.adapt(self._parts, given, "the traffic", force))

    def calibrate(
        self,
        texts: Texts | None = None,
        labels: Labels | None = None,
        *,
        false_alarm_rate: float | None = None,
        target_precision: float | None = None,
        out_of_scope: Labels = (),
        replace: bool = False,
    ) -> "Model":
        """Set the threshold by an audit, a labelled random sample of traffic, and store the rule.

        The audit joins earlier ones, unless it is to `replace` them.
        """
        if (texts is None) != (labels is None):
            raise InputError("give the audit's texts and their labels, or neither")
        audit = (
            None if texts is None or labels is None else self._labelled(texts, labels, "the audit")
        )
        rule, outside = Rule(false_alarm_rate, precision=target_precision), _labels(out_of_scope)
        return self._changed(calibrate.calibrate(self._parts, audit, rule, outside, replace))

    def discover(
        self,
        texts: Texts,
        method: str = "graph",
        *,
        all_texts: bool = False,
        clusters: int | None = None,
        false_alarm_rate: float | None = None,
    ) -> Discovery:
        """Group the texts that the model flags, or `all_texts`, into candidate new classes.

        `method` is graph, pcn or kmeans. The first two find the number of groups themselves, unless
        `clusters` gives it.
        """
        request = discover.Request(method, clusters, all_texts, false_alarm_rate)
        discover.check(self._parts, request)
        return discover.discover(self._parts, self._pool(texts, "the input"), request)[0]

    def ask(self, texts: Texts, count: int = 50, *, random: bool = False) -> Questions:
        """Choose the `count` texts of a pool that are most worth a label.

        With `random` they are a random sample, to be labelled as an audit.
        """
        ask.check(count)
        if random:
            return ask.at_random(self._parts, self._parts.encoder.accept(texts, "the pool"), count)
        return ask.ask(self._parts, self._pool(texts, "the pool", keep=True), count)

    def accommodate(
        self,
        texts: Texts,
        labels: Labels,
        strategy: str = "instant",
        *,
        tune_layers: TuneLayers | None = None,
        max_drop: float | None = None,
        out_of_scope: Labels = (),
        roles: Labels | None = None,
        restore_erased: bool = False,
    ) -> "Model":
        """Learn new classes, further examples of old ones, and corrections.

        `strategy` is instant, sampled, finetune or retrain. If the old classes would lose more
        accuracy than `max_drop` (0.02 is two points), raises `AccuracyDropError`.

        Rows that come from `rows()` keep their `roles`, so that the audit's start no class. Texts
        that a purge erased are left out, unless it is to `restore_erased` ones.
        """
        rows = self._labelled(texts, labels, "the feedback")
        if roles is not None:
            rows = rows._replace(roles=as_roles(roles, len(rows.labels)))
        settings = strategy, tune_layers, max_drop, _labels(out_of_scope), restore_erased
        return self._changed(accommodate.accommodate(self._parts, rows, *settings))

    def rows(self, *, doubtful: bool = False) -> list[dict[str, Any]]:
        """Each row's `id`, `text`, `label` and `role`.

        With `doubtful`, the likeliest wrong labels come first, with a `suggestion` and a `doubt`.
        """
        return listing.by_doubt(self._parts) if doubtful else listing.listed(self._parts)

    def rename(self, old: Any, new: Any, *, merge: bool = False) -> "Model":
        """Give a class another name, which changes no score, or `merge` it into class `new`."""
        return self._changed(edit.rename(self._parts, spell(old), spell(new), merge))

    def forget(
        self,
        labels: Labels = (),
        *,
        texts: Texts | None = None,
        purge: bool = False,
        traffic: bool = False,
    ) -> "Model":
        """Drop whole classes, single `texts`, or the `traffic` that `adapt` stored.

        With `purge` the texts stay erased, and saving the result deletes the folder's earlier
        versions.
        """
        given = None if texts is None else self._parts.encoder.accept(texts, "the input")
        names = as_strings(labels, "labels").tolist()
        return self._changed(
            forget.forget(self._parts, names, given, purge, traffic, self._rows_in_folder)
        )

    def compare(
        self, texts: Texts, labels: Labels | None = None, *, against: "Model"
    ) -> dict[str, Any]:
        """The predictions that changed from `against` to this model, and with labels, who wins."""
        if not isinstance(against, Model):
            raise InputError("against must be a Model, as jnovelty.load gives one")
        texts = list(texts) if isinstance(texts, Iterator) else texts
        sides = [(m._parts, m._parts.encoder.accept(texts, "the input")) for m in (against, self)]
        given = None if labels is None else as_labelled(sides[0][1], labels, "the input").labels
        return compare.compare(sides, given)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write to a new folder, or as the next version of the model that this one came from.

        Replacing any other model, or a change that someone saved meanwhile, takes `overwrite`.
        """
        folder.save(Path(path).expanduser(), self._parts, overwrite)

    def export(
        self, path: str | os.PathLike[str], method: str | None = None, *, int8: bool = False
    ) -> dict[str, Any]:
        """Write an ONNX graph into a folder, which `jnovelty.Export` opens without JAX.

        Gives a report of how far the two agree. It needs the onnx extra.
        """
        needed("onnx", "onnx")
        from jnovelty.export import making

        making.check(self._parts, method, target := Path(path).expanduser())
        return making.export(self._parts, self._detector(method), target, int8, self._version)

    def _accept(self, texts: Texts, source: str) -> Inputs:
        return self._parts.encoder.accept(texts, source)

    def _judge(self, method: str | None) -> Judge:
        return judge_of(self._parts, self._detector(method))

    def _encoded(self, texts: Texts, source: str) -> Encoded:
        return encode(self._parts.encoder, self._parts.encoder.accept(texts, source))

    def _pool(self, texts: Texts, source: str, keep: bool = False) -> Encoded:
        inputs = self._parts.encoder.accept(texts, source)
        check_size(source, len(inputs), 0)
        return cache.encoded(self._parts, inputs, keep)

    def _detector(self, name: str | None) -> Fitted:
        method = self._parts.method(name)
        if method.name not in self._fitted:
            self._fitted[method.name] = self._fit(method)
        return self._fitted[method.name]

    def _fit(self, method: Method) -> Fitted:
        return refit.fit_detector(self._parts, method)


def train(
    texts: Texts | None = None,
    labels: Labels | None = None,
    *,
    classes: Iterable[Any] | None = None,
    config: ConfigSource = "default",
    encoder: str | os.PathLike[str] | None = None,
    tune_layers: TuneLayers | None = None,
    methods: Sequence[str] | None = None,
    validation: tuple[Texts, Labels] | None = None,
    seed: int | None = None,
    out_of_scope: Labels = (),
    clean: str | Sequence[str] = (),
    mend_typos: bool | None = None,
) -> Model:
    """Train on labelled texts, images or precomputed embeddings, or else from `classes` alone.

    `classes` is a list of names, or a dict of names and descriptions. `config` is a preset's name,
    a YAML file or a dict, and the other settings override it. `validation` gives the texts and
    labels that set the threshold, in place of held-out rows. Rows with an `out_of_scope` label
    belong to no class. `clean` is "html", "email" or both.
    """
    if classes is not None and all(given is None for given in (texts, labels, methods, validation)):
        rows, held_out = as_classes(classes), None
    elif classes is not None or texts is None or labels is None:
        raise InputError("give texts and labels, or else classes with no validation and no methods")
    elif validation is not None and len(validation) != 2:
        raise InputError("validation must be a pair: (texts, labels)")
    else:
        read = as_images if load_config(config or "default").of_images else as_inputs
        rows = as_labelled(read(texts), labels, "the training data")
        held_out = (
            None
            if validation is None
            else as_labelled(read(validation[0]), validation[1], "the validation data")
        )
    settings = configure(
        rows,
        config,
        encoder,
        tune_layers,
        methods,
        seed,
        out_of_scope=_labels(out_of_scope) or None,
        clean=_labels(clean) or None,
        mend_typos=mend_typos,
    )
    return Model(training.train(Recipe(settings, rows, held_out, of_names=classes is not None)))


def _labels(given: Labels) -> list[str]:
    """One, or several."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    return as_strings(list(given) if many else [given], "labels").tolist()


def load(path: str | os.PathLike[str], *, version: int | None = None) -> Model:
    """Open a saved model, or a `version` that it keeps. It needs no network, and runs no code."""
    home = Path(path).expanduser()
    parts, pointer = folder.load(home, version)
    return Model(parts, int(version or pointer.current), home.absolute())
