"""Random edits, saves and rollbacks, against a plain list of rows."""

import tempfile
from collections import Counter

import pytest
import toy
from helpers import refused, run
from hypothesis import settings, stateful
from hypothesis import strategies as st

import jnovelty
from jnovelty.store.folder import KEPT_VERSIONS

# To the toy encoder, the last five are two texts.
TEXTS = [*toy.texts(toy.OLD, 3)[0], "oak 👍", "oak 🎉", "OAK 👍", "ᚠᚢ", "ᚦᚨ"]
NAMES = [*toy.OLD, "tree"]
FIRST = [*zip(TEXTS[:9], toy.texts(toy.OLD, 3)[1], strict=True), *[("oak 👍", "fruit")] * 2]
text, name = st.sampled_from(TEXTS), st.sampled_from(NAMES)


def classes(rows):
    return {label for _, label, _ in rows}


class Edits(stateful.RuleBasedStateMachine):
    """`rows` is what the model must hold, and `kept` what each version in its folder must."""

    def __init__(self, first):
        super().__init__()
        self.folder = tempfile.mkdtemp(dir=".")
        self.model, self.rows = first, [(*row, "train") for row in FIRST]
        first.save(self.folder)
        self.kept, self.edited, self.undone = [self.rows], False, False

    def edit(self, change, rows, allowed):
        if allowed and len(classes(rows)) > 1:
            self.model, self.rows, self.edited = change(), rows, True
        else:
            with pytest.raises(jnovelty.InputError):
                change()

    @stateful.rule(given=st.dictionaries(text, name, min_size=1, max_size=4))
    def accommodate(self, given):
        rows = [(own, given.get(own, label), role) for own, label, role in self.rows]
        rows += [
            (own, y, "feedback") for own, y in given.items() if own not in [r[0] for r in rows]
        ]
        allowed = classes(self.rows) <= classes(rows)
        self.edit(lambda: self.model.accommodate(list(given), list(given.values())), rows, allowed)

    @stateful.rule(gone=st.lists(text, min_size=1, max_size=3))
    def forget_texts(self, gone):
        rows = [row for row in self.rows if row[0] not in gone]
        self.edit(lambda: self.model.forget(texts=gone), rows, rows != self.rows)

    @stateful.rule(gone=name)
    def forget_class(self, gone):
        rows = [row for row in self.rows if row[1] != gone]
        self.edit(lambda: self.model.forget([gone]), rows, rows != self.rows)

    @stateful.rule(old=name, new=name)
    def rename(self, old, new):
        rows = [(own, new if label == old else label, role) for own, label, role in self.rows]
        merge = new in classes(self.rows)
        self.edit(lambda: self.model.rename(old, new, merge=merge), rows, rows != self.rows)

    @stateful.rule()
    def save(self):
        if self.undone:
            with pytest.raises(jnovelty.ModelError, match="rolled back"):
                self.model.save(self.folder)
        else:
            self.model.save(self.folder)
            self.kept = [*self.kept, *[self.rows] * self.edited][-KEPT_VERSIONS:]
        self.model, self.rows = jnovelty.load(self.folder), self.kept[-1]
        self.edited = self.undone = False

    @stateful.rule()
    def rollback(self):
        if len(self.kept) > 1:
            run("rollback", "--model", self.folder)
            self.kept, self.undone = self.kept[:-1], True
        else:
            assert "no earlier version" in refused("rollback", "--model", self.folder)

    @stateful.invariant()
    def no_row_is_lost(self):
        found = [(row["text"], row["label"], row["role"]) for row in self.model.rows()]
        assert Counter(found) == Counter(self.rows)
        assert set(self.model.classes) == classes(self.rows)
        assert all(own["held_out"] < own["rows"] for own in self.model.info()["per_class"].values())
        assert set(self.model.detect(TEXTS, budget=0).nearest) <= classes(self.rows)


@pytest.mark.slow
def test_random_edits(config):
    first = jnovelty.train(*zip(*FIRST, strict=True), config=config)
    brief = settings(max_examples=15, stateful_step_count=20)
    stateful.run_state_machine_as_test(lambda: Edits(first), settings=brief)
