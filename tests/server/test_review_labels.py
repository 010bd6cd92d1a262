"""Which rows a review saves for a text that is labelled twice, and what it suggests first."""

from collections import Counter

import pytest
import toy
from reviewing import POOL, call, change, served

import jnovelty
from jnovelty.fitting import survey

TEXT = POOL[60]  # of fruit
REPEATED = [TEXT] * 31 + [TEXT.upper()]  # the encoder reads the last as it reads the others


def saved_rows(address):
    """Finish, and give the preview and how many rows there are of each role and label."""
    plan = call(address, "preview")
    call(address, "finish", plan=plan["id"])
    rows = [row for row in jnovelty.load("jnovelty-model").rows() if row["role"] != "train"]
    return plan, Counter((row["role"], row["label"]) for row in rows)


@pytest.mark.parametrize("answer", ["fruit", "metal", "novelty"])
def test_a_repeated_text_counts_for_the_audit_alone_and_a_conflict_is_shown(saved, answer):
    with served(texts=REPEATED) as (_, address):
        call(address, "sync", add=change([0], answer))
        call(address, "sync", add=change([0, 31], "fruit", "audit"))
        plan, rows = saved_rows(address)
    assert rows == {("audit", "fruit"): 32}
    assert plan["conflicts"] == ([] if answer == "fruit" else [[TEXT, "fruit", answer]])


def test_a_copy_in_another_case_does_not_teach_what_the_audit_tests(saved):
    with served(texts=[TEXT, TEXT.upper()]) as (_, address):
        call(address, "sync", add=change([1], "fruit"))
        call(address, "sync", add=change([0], "fruit", "audit"))
        assert saved_rows(address)[1] == {("audit", "fruit"): 1}


def test_the_only_text_of_a_new_class_teaches_it_and_leaves_the_audit(saved):
    with served(texts=[POOL[0]] * 5 + [TEXT]) as (_, address):
        call(address, "sync", add=change([0], "tree"))
        call(address, "sync", add=change([0], "tree", "audit"))
        call(address, "sync", add=change([5], "fruit", "audit"))
        plan, rows = saved_rows(address)
    assert rows == {("feedback", "tree"): 5, ("audit", "fruit"): 1}
    assert "audit gives up 1 text" in str(plan["notices"])


def test_a_new_name_comes_first_where_the_pool_has_something_new(saved):
    with served() as (_, address):
        question = call(address, "sync")["questions"]
    assert question["reason"] == "unexplained"
    assert question["suggestions"][0] not in toy.OLD


def test_a_known_class_comes_first_where_the_pool_has_nothing_new(saved, monkeypatch):
    monkeypatch.setattr(survey, "_FAMILIAR", 1.0)  # every region is then a hard one
    with served(texts=POOL[60:]) as (_, address):
        question = call(address, "sync")["questions"]
    assert question["reason"] == "unexplained"
    assert question["suggestions"][0] == toy.OLD[question["row"] // 20]
    assert question["suggestions"][1] not in toy.OLD
