from types import SimpleNamespace

import numpy as np
import pytest
import toy
from helpers import parameters

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.core.config import STRATEGIES
from jnovelty.fitting.heads import TrainingSet

FEEDBACK = toy.texts(["tree"], 8)
TEST = toy.texts([*toy.OLD, "tree"], 20, seed=1)


def accuracy(model, method):
    right = model.detect(TEST[0], method).nearest == TEST[1]
    return right[:60].mean(), right[60:].mean()


@pytest.fixture
def trained_on(monkeypatch):
    """The classes and keys of each training run's rows."""
    tasks, original = [], TrainingSet.distinct_rows

    def spy(training):
        rows = original(training)
        tasks.append(SimpleNamespace(labels=training.targets[rows], copies=training.copies[rows]))
        return rows

    monkeypatch.setattr(TrainingSet, "distinct_rows", spy)
    return tasks


@pytest.mark.parametrize("kind", ["model", "tuned"])
@pytest.mark.parametrize(
    ("strategy", "sizes"),
    [
        ("instant", [36, 36, 36, 8]),
        ("sampled", [8] * 4),
        ("finetune", [0, 0, 0, 8]),
        ("retrain", [36, 36, 36, 8]),
    ],
)
def test_each_strategy_trains_on_its_rows_and_never_on_held_out_ones(
    kind, strategy, sizes, request, trained_on
):
    old = request.getfixturevalue(kind)
    before = parameters(old), old.detect(TEST[0]).score
    trained_on.clear()
    new = old.accommodate(*FEEDBACK, strategy)
    new.save("model")  # by then its head is trained
    assert np.bincount(trained_on[-1].labels).tolist() == sizes
    memory = old._state.examples
    assert not np.isin(trained_on[-1].copies, memory.copies[memory.held_out]).any()
    assert new.classes == (*toy.OLD, "tree")
    assert new.info()["calibration_rows"] == old.info()["calibration_rows"]
    assert accuracy(new, "kernel") == (1, 1)
    np.testing.assert_array_equal(parameters(old), before[0])
    np.testing.assert_array_equal(old.detect(TEST[0]).score, before[1])


def test_finetune_forgets_and_sampled_does_not(config):
    eager = config | {"tuning": config["tuning"] | {"min_steps": 60}}
    model = jnovelty.train(*toy.texts(toy.OLD, 40), config=eager, tune_layers=1)
    assert accuracy(model.accommodate(*FEEDBACK, "finetune"), "maxprob")[0] < 0.7
    assert accuracy(model.accommodate(*FEEDBACK, "sampled", max_drop=0), "maxprob") == (1, 1)
    with pytest.raises(jnovelty.AccuracyDropError, match=r"\(head\) would fall from 1.000"):
        model.accommodate(*FEEDBACK, "finetune", max_drop=0.1)


def test_retraining_starts_from_the_pretrained_encoder(model, tuned):
    expected = model.accommodate(*FEEDBACK, "retrain")
    found = tuned.accommodate(*FEEDBACK, "retrain", tune_layers=0)
    np.testing.assert_allclose(parameters(found), parameters(expected), atol=1e-4)


def test_tuning_a_frozen_model_moves_calibration_to_the_held_out_rows(model):
    info = model.accommodate(*FEEDBACK, "sampled", tune_layers=1).info()
    assert (info["encoder"]["tuned"], info["calibration_rows"]) == (["layer_1"], {"kernel": 12})


def test_three_classes_one_at_a_time(model):
    model.save("model")
    for name in toy.NEW:
        model, texts = jnovelty.load("model"), toy.texts([name], 20, seed=1)[0]
        assert model.detect(texts).novel.all()
        grown = model.accommodate(*toy.texts([name], 5))
        assert grown.classes == (*model.classes, name)
        assert (grown.detect(texts).prediction == name).mean() >= 0.7
        report = grown.info()["history"][-1]["old_class_accuracy"]["kernel"]
        assert report == {"before": 1, "after": 1, "rows": model.info()["rows"]}
        grown.save("model")


def test_feedback_corrects_a_label(config):
    texts, labels = toy.texts(toy.OLD, 20)
    model = jnovelty.train([*texts, "oak elm owl"], [*labels, "fruit"], config=config)
    corrected = model.accommodate(["oak elm owl "], ["metal"])
    assert [each.detect(["oak elm owl"]).nearest[0] for each in (model, corrected)] == [
        "fruit",
        "metal",
    ]
    assert (corrected.info()["rows"], corrected.info()["history"][-1]["corrected"]) == (61, 1)


def test_the_same_feedback_twice_adds_nothing(model):
    once = model.accommodate(*FEEDBACK)
    np.testing.assert_array_equal(
        once.accommodate(*FEEDBACK).detect(TEST[0]).score, once.detect(TEST[0]).score
    )


def test_feeding_back_a_held_out_text_leaves_it_held_out(model):
    memory = model._state.examples
    row = np.flatnonzero(memory.held_out)[0]
    with pytest.warns(JnoveltyWarning, match="1 text already held out"):
        new = model.accommodate([memory.texts[row]], [memory.labels[row]])
    assert new.info()["per_class"] == model.info()["per_class"]


def test_feedback_may_not_empty_a_class(vector_model):
    vectors, labels = toy.blobs(range(4), 50)
    with pytest.raises(InputError, match="relabels every training text of '0'"):
        vector_model.accommodate(vectors[labels == 0], ["zero"] * 50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "magic"}, ", ".join(STRATEGIES)),
        ({"tune_layers": 1}, "instant strategy tunes no layers"),
        ({"strategy": "sampled", "tune_layers": 3}, "an encoder that has 2"),
        ({"max_drop": 2}, "0.02 for two points"),
    ],
)
def test_options_that_do_not_apply(model, options, message):
    with pytest.raises(InputError, match=message):
        model.accommodate(*FEEDBACK, **options)


def test_forgetting(model):
    smaller = model.forget(["fruit"])
    assert smaller.classes == ("metal", "sport")
    for method in ("kernel", "maxprob"):
        assert smaller.detect(TEST[0][20:60], method).nearest.tolist() == TEST[1][20:60]
    assert smaller.detect(TEST[0][:20]).novel.all()
    assert not any("apple" in text for text in smaller._state.examples.texts)
    for labels, message in (
        (["tree"], "no class 'tree'"),
        (toy.OLD[:2], "two classes"),
        ("fruit", "a list"),
    ):
        with pytest.raises(InputError, match=message):
            model.forget(labels)
