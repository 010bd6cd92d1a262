"""`review --new`: from a pool and no model to a served one."""

# ruff: noqa: F811  (the fixtures are imported)

from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, refused, write_table
from playwright.sync_api import expect
from review_forms import asked, context, says, visit  # noqa: F401
from reviewing import POOL, TRUTH, browser, change, name, press  # noqa: F401
from serving import serving

import jnovelty
from jnovelty.actions import start
from jnovelty.cli.review import _first_desk
from jnovelty.cli.start import New
from jnovelty.core.labels import OUT_OF_SCOPE
from jnovelty.server import hosting
from jnovelty.server.review import app
from jnovelty.server.review.desk import Sync
from jnovelty.tables.source import Source

FOLDER = Path("jnovelty-model")
JOURNAL = Path("jnovelty-model.review.json")


def desk_of(texts=POOL, folder=FOLDER):
    write_table("pool.csv", text=texts)
    return _first_desk(Source("pool.csv"), folder, New("quick.yaml", None), force=False)


def answer(desk, rows, label=None, field="label"):
    for row in rows:
        desk.sync(Sync(add=change([row], label or TRUTH[POOL[row]], field)))


def test_a_pool_becomes_a_served_model_in_the_browser(files, visit):
    desk = desk_of()
    with app.serving(desk, hosting.listen()) as address:
        page = visit(address)
        for number in range(1, 13):
            says(page, heading=f"Question {number}")
            name(page, TRUTH[asked(page)])
        says(page, progress="12 texts labelled · 6 new classes")
        press(page, "f")
        expect(page.locator("#plan")).to_contain_text("no random sample", timeout=60_000)
        expect(page.locator("#adapt")).to_be_checked()
        page.locator("#to-audit").click()
        says(page, heading="Audit text 1")
        press(page, "f")
        expect(page.locator("#write")).to_be_enabled(timeout=60_000)
        assert not FOLDER.exists()
        page.locator("#write").click()
        says(page, plan="Saved a model of 6 classes")
    assert not list(Path().glob("*review*"))
    model = jnovelty.load(FOLDER)
    assert model.info()["history"][-1]["action"] == "adapt"
    assert len(model.rows()) > 100
    texts, labels = toy.texts(toy.TOPICS, 3, seed=7)
    with serving(FOLDER) as server:
        assert [result["nearest"] for result in server.detect(texts)["results"]] == labels


def test_the_work_outlasts_a_stop_and_a_model_that_takes_the_folder(files, model):
    desk = desk_of()
    answer(desk, [0, 1])
    answer(desk, [2], OUT_OF_SCOPE)
    with pytest.raises(jnovelty.InputError, match="two classes, and you have named 1"):
        desk.preview(True, {})
    answer(desk, [20, 21])
    plan = desk.preview(False, {})
    assert not FOLDER.exists()

    model.save(FOLDER)
    before = contents(FOLDER)
    with pytest.raises(jnovelty.ModelError, match="decisions are kept in"):
        desk.finish(plan.id)
    assert "rename that file" in refused("review", "pool.csv", "--new")
    assert contents(FOLDER) == before

    JOURNAL.rename("other.review.json")
    desk = desk_of(POOL[::-1], Path("other"))
    desk.finish(desk.preview(False, {}).id)
    learned = {row["text"]: row["label"] for row in jnovelty.load("other").rows()}
    assert learned == {POOL[row]: TRUTH[POOL[row]] for row in (0, 1, 20, 21)} | {
        POOL[2]: OUT_OF_SCOPE
    }


def test_an_audit_calibrates_the_first_model(files):
    desk = desk_of()
    answer(desk, range(0, 120, 10))
    answer(desk, range(3, 120, 5), field="audit")
    plan = desk.preview(False, {})
    assert "Its false-alarm rate rests on the audit." in plan.shown["summary"]
    assert not plan.shown["offersAudit"]
    desk.finish(plan.id)
    assert desk.saved.state.default_detector.calibration.on_audit


def test_the_sample_of_a_large_pool_has_every_decided_text(files, monkeypatch):
    answer(desk_of(), range(0, 120, 10))
    monkeypatch.setattr(start, "sample_rows", lambda *_: np.arange(5))
    with pytest.warns(jnovelty.JnoveltyWarning, match="16 of its 120"):
        assert len(desk_of().journal.read().labels) == 12


@pytest.mark.parametrize("texts", [["oak"], ["oak", "oak", "", "???"]])
def test_a_tiny_pool_has_a_question(files, texts):
    assert desk_of(texts).sync(Sync())["questions"]["row"] == 0
