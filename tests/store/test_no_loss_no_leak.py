"""Random sequences of every change: no label is lost unasked, and no erased text is anywhere."""

import json
import pickle
import random
from contextlib import suppress
from pathlib import Path

import pytest
import toy
from helpers import contents, run, slow_except

import jnovelty
from jnovelty.store import folder

NAMES = [*toy.TOPICS, "wood", "zest"]
STEPS = 30


class Desk:
    """A model in use, and a plain record of what its owner gave it and asked of it.

    Each text has a code that no other has, so that a search of bytes finds it.
    """

    def __init__(self, first, seed):
        self.random = random.Random(seed)
        self.given, self.files = [], []
        self.owed = {row["text"] for row in first.rows()}  # texts whose label must survive
        self.erased = set()
        self.model = first
        first.save("model")

    def some_file(self, each):
        """New labelled texts, or an older file again."""
        if self.files and self.random.random() < 0.4:
            return self.random.choice(self.files)
        topics = self.random.sample(list(toy.TOPICS), 3)
        texts, labels = toy.texts(topics, each, self.random.randrange(10**6))
        texts = [f"{text} qz{len(self.given) + at:04d}x" for at, text in enumerate(texts)]
        self.given += texts
        self.files.append((texts, labels))
        return texts, labels

    def commit(self, model, labelled=()):
        model.save("model")
        self.model = model
        self.owed |= set(labelled) - self.erased

    def accommodate(self):
        texts, labels = self.some_file(2)
        self.commit(self.model.accommodate(texts, labels), texts)

    def calibrate(self):
        texts, labels = self.some_file(3)
        replace = self.random.random() < 0.4
        self.commit(self.model.calibrate(texts, labels, replace=replace), texts)

    def adapt(self):
        self.commit(self.model.adapt(self.some_file(15)[0], force=True))

    def rename(self):
        old, new = self.random.choice(self.model.classes), self.random.choice(NAMES)
        self.commit(self.model.rename(old, new, merge=new in self.model.classes))

    def forget_class(self):
        label, purge = self.random.choice(self.model.classes), self.random.random() < 0.3
        asked = {row["text"] for row in self.model.rows() if row["label"] == label}
        if purge:  # it reaches the class in other versions and rescue files, under any name
            names = {label}
            for entry in self.all_renames() * 3:
                if names & {entry["old"], entry["new"]}:
                    names |= {entry["old"], entry["new"]}
            asked |= {text for text, name in self.labelled_rows() if name in names}
        self.commit(self.model.forget([label], purge=purge))
        self.owed -= asked

    def forget_texts(self, purge=False):
        held = sorted({row["text"] for row in self.model.rows()}.intersection(self.given))
        texts = self.random.sample(held, min(len(held), 2))
        if purge and self.random.random() < 0.5:
            texts = self.random.sample(self.given, min(len(self.given), 1))
        self.commit(self.model.forget(texts=texts, purge=purge))
        self.owed -= set(texts)
        if purge:
            self.erased |= set(texts)

    def purge(self):
        self.forget_texts(purge=True)

    def rollback(self):
        run("rollback", "--model", "model", "--to", self.random.choice(self.versions()))
        self.model = jnovelty.load("model")

    def versions(self):
        return sorted(json.loads(Path("model/jnovelty-model.json").read_text())["versions"])

    def all_renames(self):
        models = (jnovelty.load("model", version=version) for version in self.versions())
        entries = (entry for model in models for entry in model.info()["history"])
        return [entry for entry in entries if entry["action"] == "rename"]

    def labelled_rows(self):
        rows = []
        for version in self.versions():
            rows += jnovelty.load("model", version=version).rows()
        for path in Path("model/rescued").glob("*"):
            rows += map(json.loads, path.read_text().splitlines())
        return {(row["text"], row["label"]) for row in rows if row["label"]}

    def check_erased(self, *more_files):
        stored = [data for data, _ in contents("model").values()]
        for text in self.erased:
            code = text.split()[-1].encode()
            assert not any(code in data for data in [*stored, *more_files]), text


@pytest.mark.parametrize("seed", slow_except([0], range(4)))
def test_no_label_is_lost_and_no_erased_text_returns(seed, config, monkeypatch):
    monkeypatch.setattr(folder, "KEPT_VERSIONS", 3)  # so that pruning happens often
    desk = Desk(jnovelty.train(*toy.texts(toy.OLD, 10), config=config), seed)
    steps = [desk.accommodate, desk.calibrate, desk.rollback, desk.purge] * 2
    steps += [desk.adapt, desk.rename, desk.forget_class, desk.forget_texts]
    for _ in range(STEPS):
        with suppress(jnovelty.InputError):  # a refusal must lose nothing either
            desk.random.choice(steps)()
        assert desk.owed <= {text for text, _ in desk.labelled_rows()}
        desk.check_erased(pickle.dumps(desk.model))
    assert desk.erased
    desk.model.export("router")
    desk.check_erased(*(data for data, _ in contents("router").values()))
