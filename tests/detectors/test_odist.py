"""ODIST: its shifted texts, their cache, its extra class and its rule."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import from_hub, parameters, run, spy
from scipy.spatial.distance import cdist

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.detectors import adb, network
from jnovelty.detectors.base import Features
from jnovelty.encoders import language, shifts
from jnovelty.encoders.text import embed
from jnovelty.fitting.shifted import shifted_ids
from jnovelty.runtime import user_cache
from jnovelty.text.reader import tokenize
from jnovelty.training.head import standardised

SETTINGS = load_config().shifts
TEXT = "Can you make a reservation at the Italian restaurant for tomorrow?"


def shifted(texts, **settings):
    return shifts.shifter(SETTINGS.model_copy(update=settings))(texts)


@pytest.fixture(scope="module")
def models():
    for name in (SETTINGS.filler, SETTINGS.judge):
        from_hub(name)
    return language.load_filler(SETTINGS.filler), language.load_judge(SETTINGS.judge)


def test_chunks():
    words = ["My", "new", "card,", "pin", "-", "and", "very", "old", "blue", "phone", "cover"]
    found = [" ".join(words[chunk]) for chunk in shifts.chunks(words)]
    assert found == ["new card,", "pin", "very old blue", "phone cover"]


def test_deleting_and_reordering():
    deleted, nothing, alone = shifted([TEXT, "", "oak"], kind="delete", judge=None)
    assert "Can you make a reservation at the for tomorrow?" in deleted
    assert (len(deleted), nothing, alone) == (4, [], [])
    (reordered,) = shifted([TEXT], kind="reorder", judge=None)
    assert len(set(reordered) - {TEXT}) == 6
    assert all(sorted(text.split()) == sorted(TEXT.split()) for text in reordered)
    assert shifted(["oak elm", TEXT], kind="reorder", judge=None)[1] == reordered


@pytest.mark.slow
def test_heads_against_transformers(models):
    torch = pytest.importorskip("torch", reason="`make oracle` installs PyTorch")
    import transformers

    def logits(kind, source, *texts):
        name, _, revision = source.partition("@")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
        batch = tokenizer(*texts, return_tensors="pt")
        with torch.no_grad():
            return kind.from_pretrained(name, revision=revision).eval()(**batch).logits[0]

    expected = logits(transformers.AutoModelForMaskedLM, SETTINGS.filler, "Book a <mask> for two")
    found = language.gap_logits(models[0], [("Book a", " for two"), ("", "")])
    np.testing.assert_allclose(found[0], expected[3], atol=1e-3)
    pair = "Book a table", "Book a flight"
    expected = logits(transformers.AutoModelForSequenceClassification, SETTINGS.judge, *pair)
    np.testing.assert_allclose(language.pair_logits(models[1], [pair])[0], expected, atol=1e-4)


def test_the_judge_keeps_the_fillings_that_contradict(models, monkeypatch):
    monkeypatch.setattr(language, "load_filler", lambda name: models[0])
    monkeypatch.setattr(language, "load_judge", lambda name: models[1])
    texts = [TEXT, "is it", "a <mask> in the <s> text", "長" * 5000 + " of words"]
    candidates, kept = shifted(texts, judge=None), shifted(texts)
    assert [len(own) for own in candidates[:3]] == [6, 0, 6]
    assert set() < set(kept[0]) < set(candidates[0])
    pairs = [("The door is open.", f"The door is {state}.") for state in ("shut", "not closed")]
    assert language.contradict(models[1], pairs).tolist() == [True, False]
    assert shifted(["is it", "lost card"], judge=None) == [[], []]
    assert "ing" not in language.fillings(models[0], [("Thanks for top", " up")], 50)[0]


@pytest.mark.parametrize("role", ["filler", "judge"])
def test_a_model_without_the_head_is_refused(role, checkpoint):
    settings = {"kind": "fill" if role == "filler" else "delete", role: str(checkpoint)}
    with pytest.raises(jnovelty.InputError, match=f"shifts.{role}: .* is not a RoBERTa"):
        shifted([TEXT], **settings)


def test_only_training_rows_are_shifted_and_only_once(model, monkeypatch):
    state, calls = model._state, spy(monkeypatch, shifts, "_deletions")
    rows = ~state.examples.held_out
    first = shifted_ids(state.encoder, state.config.shifts, state.examples, rows)
    assert {" ".join(words) for words, _ in calls} == set(state.examples.texts[rows])
    assert len(first) == len(calls) == rows.sum()
    again = shifted_ids(state.encoder, state.config.shifts, state.examples, rows)
    assert len(calls) == rows.sum()
    assert list(map(list, again)) == list(map(list, first))


def test_a_damaged_cache_only_costs_time():
    def generate(texts):
        return [[text.upper()] for text in texts]

    user_cache.generated("upper", ["a"], generate)
    next(Path(os.environ["JNOVELTY_CACHE"]).rglob("*.sqlite")).write_bytes(b"junk" * 1000)
    assert user_cache.generated("upper", ["a", "b", "a"], generate) == [["A"], ["B"], ["A"]]
    assert user_cache.generated("upper", ["b"], None) == [["B"]]


def test_a_changed_model_folder_is_not_served_from_the_cache(model, monkeypatch):
    state, calls = model._state, spy(monkeypatch, shifts, "_deletions")
    local = state.config.shifts.model_copy(update={"filler": "."})
    for version in "112":
        Path("config.json").write_text(version)
        shifted_ids(state.encoder, local, state.examples, np.arange(len(state.examples.texts)) == 0)
    assert len(calls) == 2


def test_purging_removes_generated_texts(saved):
    def leaks():
        found = Path(os.environ["JNOVELTY_CACHE"]).rglob("*.*")
        return any(b"rugby" in path.read_bytes() for path in found)

    run("detect", "--text", "oak", "--method", "odist")
    assert leaks()
    run("forget", "sport", "--purge")
    assert not leaks()


def test_the_rule_rejects_outside_all_balls_and_in_the_extra_class(model):
    probes, encoder = toy.texts(toy.TOPICS, 30, seed=1)[0], model._state.encoder
    probes += [text.split()[0] for text in probes]
    found = model.detect(probes, "odist", published_rule=True)
    state = model._detector("odist").state
    embeddings = embed(encoder, tokenize(encoder, probes).ids)
    points = standardised(state, embeddings)
    distances = cdist(network.all_hidden(state, points), state["centroids"])
    outside, extra = (
        (distances > np.asarray(state["radii"]))[:, :3].all(1),
        distances.argmin(1) == 3,
    )
    assert distances.shape[1] == 4
    assert (outside & ~extra).any()
    np.testing.assert_array_equal(found.novel, outside | extra)
    # With balls that hold everything, only the extra class rejects.
    wide = state | {"radii": 1e6 * np.ones(4, np.float32)}
    novelty = adb.Odist().predict(wide, Features(embeddings, None, None)).novelty
    assert extra.any()
    np.testing.assert_array_equal(novelty > 0, extra)


def test_with_no_shift_it_warns_and_still_works(config):
    words = [(word, name) for name in toy.OLD for word in toy.TOPICS[name].split()]
    with pytest.warns(jnovelty.JnoveltyWarning, match="only 0 shifted texts"):
        model = jnovelty.train(*zip(*words, strict=True), config=config, methods=["odist"])
    assert np.isfinite(model.detect(["oak", "apple"], budget=1).score).all()


def test_the_extra_class_shapes_the_layers_and_is_dropped(config, tuned):
    settings = config | {"tuning": config["tuning"] | {"objective": "odist"}}
    model = jnovelty.train(*toy.texts(toy.OLD, 40), config=settings, tune_layers=1)
    assert parameters(model).shape == parameters(tuned).shape
    assert not np.allclose(parameters(model), parameters(tuned))
    texts, labels = toy.texts(toy.OLD, 10, seed=1)
    assert model.detect(texts, "maxprob").nearest.tolist() == labels


def test_the_benchmark_embeds_shifts_with_the_tuned_encoder(files, monkeypatch):
    embedded = spy(monkeypatch, sys.modules[shifted_ids.__module__], "embed")
    run("benchmark", "open-set", "old.csv", "--config", "quick.yaml", "--tune-layers", 1,
        "--method", "odist", "--seed", 0, "--known-ratio", 1)  # fmt: skip
    [(encoder, ids)] = embedded
    assert list(encoder.tuned) == ["layer_1"]
    assert len(ids) > 50
