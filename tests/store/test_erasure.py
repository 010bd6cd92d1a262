"""What was erased stays erased: in the folder, in pickles, in exports and in a server's capture."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, refused, reported, run, write_csv
from serving import serving, until

import jnovelty
from jnovelty import InputError, JnoveltyWarning, ModelError

SECRET = "oak yew zbigniewski 4111 1111"
OTHER = "elm ash fir kowalczyk"
TRAFFIC = toy.texts(toy.TOPICS, 40, seed=5)[0]


def texts_of(model):
    return {row["text"] for row in model.rows()}


def holds(folder, text):
    return any(text.encode() in data for data, _ in contents(folder).values())


@pytest.fixture
def purged(saved):
    run("accommodate", write_csv("secret.csv", [SECRET], ["fruit"]))
    run("forget", "--texts", "secret.csv", "--purge")
    return saved


@pytest.mark.parametrize(
    "command",
    [
        ["accommodate"],
        ["calibrate"],
        ["calibrate", "--replace"],
        ["adapt", "--force"],
        ["train", "--overwrite", "--config", "quick.yaml"],
    ],
    ids=" ".join,
)
def test_an_older_file_does_not_bring_an_erased_text_back(command, purged):
    texts, labels = toy.texts(toy.TOPICS, 40, seed=5)
    write_csv("older.csv", [*texts, SECRET, f" {SECRET}\r\n"], [*labels, "fruit", "metal"])
    result = run(*command, "older.csv")
    assert "left out 2 rows whose text was erased" in result.stderr
    assert texts[-1] in texts_of(jnovelty.load(purged))
    assert not holds(purged, "zbigniewski")
    assert reported("info")["erased"] == 1
    assert "--restore-erased" in refused("accommodate", "secret.csv")


def test_only_restore_erased_brings_a_text_back(purged):
    run("accommodate", "secret.csv", "--restore-erased")
    assert SECRET in texts_of(jnovelty.load(purged))
    assert reported("info")["erased"] == 0
    run("forget", "--texts", "secret.csv", "--purge")
    assert not holds(purged, SECRET)


def test_the_digest_is_salted(model):
    grown = model.accommodate([SECRET], ["fruit"])
    [row_id] = [row["id"][1:] for row in grown.rows() if row["text"] == SECRET]
    for name in ("a", "b"):
        grown.forget(texts=[SECRET], purge=True).save(name)
        assert not holds(name, row_id)
    first, second = (Path(name, "versions/1/digests.json").read_text() for name in "ab")
    assert not set(first.split('"')[3:6:2]) & set(second.split('"')[3:6:2])


def test_erased_vectors_stay_out(vector_model):
    vectors, labels = toy.blobs([0], 2, seed=9)
    erased = vector_model.accommodate(vectors, labels).forget(texts=vectors[:1], purge=True)
    with pytest.warns(JnoveltyWarning, match="left out 1 row whose text was erased"):
        assert erased.accommodate(vectors, labels).info()["rows"] == 201


def test_a_model_from_before_the_purge_cannot_be_saved_over_it(saved):
    stale = jnovelty.load(saved).accommodate([SECRET], ["fruit"])
    stale.save(saved)
    stale.forget(texts=[SECRET], purge=True).save(saved)
    with pytest.raises(ModelError, match="1 row erased from"):
        stale.save(saved, overwrite=True)
    stale.forget(texts=[SECRET]).save(saved, overwrite=True)
    assert reported("info")["erased"] == 1
    assert not holds(saved, SECRET)


@pytest.mark.parametrize("purge", [False, True])
def test_a_pickle_holds_nothing_of_a_forgotten_text(purge, model):
    grown = model.accommodate([SECRET], ["fruit"]).accommodate(*toy.texts(["tree"], 5))
    traces = [b"zbigniewski", grown.embed([SECRET]).tobytes()[:64]]
    [row_id] = [row["id"][1:] for row in grown.rows() if row["text"] == SECRET]
    traces.append(int(row_id, 16).to_bytes(8, "little"))
    assert traces[0] in pickle.dumps(grown)
    smaller = grown.forget(texts=[SECRET], purge=purge)
    grown.accommodate([OTHER], ["metal"])  # the older model goes on working beside it
    packed = pickle.dumps(smaller)
    assert [trace in packed for trace in traces] == [False] * 3
    np.testing.assert_array_equal(
        pickle.loads(packed).detect(TRAFFIC).score, smaller.detect(TRAFFIC).score
    )


@pytest.mark.parametrize("given", [["cod eel"], [f"{SECRET}1"], [SECRET, f"{OTHER}!"]])
def test_a_text_that_the_model_never_had_cannot_be_purged(given, saved):
    run("accommodate", write_csv("two.csv", [SECRET, OTHER], ["fruit"] * 2))
    run("forget", "sport")
    before = contents(saved / "versions")
    message = refused("forget", "--texts", "-", "--purge", stdin="\n".join(given))
    assert "capture may still hold" in message
    assert ("remove number 2." in message) == (len(given) == 2)
    assert contents(saved / "versions") == before
    with pytest.raises(InputError, match="Nothing is deleted"):
        jnovelty.load(saved).forget(texts=given, purge=True)


def test_a_text_of_another_kept_version_can_be_purged_and_again(saved):
    run("accommodate", write_csv("two.csv", [SECRET, OTHER], ["tree"] * 2))
    run("rollback")
    jnovelty.load(saved).rename("fruit", "zest").forget(texts=[SECRET], purge=True).save(saved)
    assert not holds(saved, SECRET)
    assert holds(saved / "rescued", OTHER)
    run("forget", "--texts", "-", "--purge", stdin=SECRET)  # it is remembered as erased
    run("forget", "--texts", "-", "--purge", stdin=OTHER)  # only a rescue file has it
    assert not holds(saved, OTHER)


def test_a_purge_may_follow_a_forget_in_python(model):
    forgotten = model.accommodate([SECRET], ["fruit"]).forget(texts=[SECRET])
    assert forgotten.forget(texts=[SECRET], purge=True).info()["erased"] == 1


def test_a_purge_names_what_it_cannot_reach(saved):
    message = run("forget", "fruit", "--purge").stderr
    assert all(copy in message for copy in ("exports", "--save-as", "capture"))


def test_asking_about_an_older_pool_caches_nothing_of_an_erased_text(purged):
    write_csv("pool.csv", [SECRET, *TRAFFIC], [""] * 241)
    run("ask", "pool.csv")
    embeddings = jnovelty.load(purged).embed([SECRET, TRAFFIC[0]])
    [path] = Path(os.environ["JNOVELTY_CACHE"]).rglob("*.npz")
    cached = np.load(path)["embeddings"]
    assert (np.abs(cached[:, None] - embeddings).max(axis=2).min(axis=0) < 1e-5).tolist() == [
        False,
        True,
    ]


def captured():
    return Path("traffic.jsonl").read_text()


def test_a_held_server_takes_up_a_purge(saved):
    long = "oak " * 6_000 + "nowak"
    run("accommodate", write_csv("secret.csv", [SECRET, long], ["fruit"] * 2))
    options = "--model-version", 2, "--explain", "--capture", "traffic.jsonl"
    with serving(saved, *options) as server:
        [result] = server.detect([SECRET], explain=True, budget=0)["results"]
        server.detect([OTHER, long])
        until(lambda: OTHER in captured())
        assert SECRET in captured()
        assert result["neighbours"]

        run("forget", "--texts", "secret.csv", "--purge")
        until(lambda: SECRET not in captured())
        assert server.request("/health")[1]["stale"]
        assert server.metric("model_stale") == 1
        status, answer, _ = server.request("/detect", {"texts": [SECRET], "explain": True})
        assert (status, "purged" in answer["detail"]) == (409, True)

        server.detect([SECRET, long, "gold tin"])
        until(lambda: "gold tin" in captured())
    assert len(captured().splitlines()) == 2
    assert OTHER in captured()


@pytest.mark.slow
def test_a_new_export_keeps_an_erased_text_out_of_the_capture(saved):
    run("accommodate", write_csv("secret.csv", [SECRET], ["fruit"]))
    run("export", "router")
    with serving("router", "--capture", "traffic.jsonl") as server:
        server.detect([SECRET, OTHER])
        until(lambda: SECRET in captured())
        shutil.copy("traffic.jsonl", "stopped.jsonl")
        run("forget", "--texts", "secret.csv", "--purge")
        run("export", "router")
        until(lambda: SECRET not in captured())
        until(lambda: server.request("/info")[1]["erased"] == 1)
    assert OTHER in captured()
    assert not holds("router", "zbigniewski")
    with serving("router", "--capture", "stopped.jsonl"):
        assert SECRET not in Path("stopped.jsonl").read_text()


def test_a_model_that_replaces_another_erases_its_texts_there_too(saved, config):
    run("accommodate", write_csv("secret.csv", [SECRET], ["fruit"]))
    other = jnovelty.train(*toy.texts(toy.NEW, 10), config=config).accommodate([SECRET], ["tree"])
    other.forget(texts=[SECRET], purge=True).rename("tree", "wood").save(saved, overwrite=True)
    assert not holds(saved, SECRET)
