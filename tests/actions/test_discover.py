"""Grouping novel texts, from Python and from the command line."""

import csv
import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import python, refused, reported, run, write_csv
from scipy.cluster.hierarchy import complete, fcluster
from sklearn.metrics import adjusted_rand_score

import jnovelty
from jnovelty.clustering import base, keywords, layout, pcn


def sized(sizes, seed=1, **options):
    """Blobs of the classes from 4 up."""
    parts = [toy.blobs([4 + at], size, seed + at, **options) for at, size in enumerate(sizes)]
    return tuple(np.concatenate(field) for field in zip(*parts, strict=True))


@pytest.fixture(scope="module")
def pool():
    novel, known = toy.texts(toy.NEW, 30, seed=1), toy.texts(toy.OLD, 30, seed=1)
    return np.array(novel[0] + known[0], object), np.array(novel[1] + known[1])


def test_the_number_of_groups_is_found(vector_model):
    vectors, labels = sized([40] * 5)
    found = vector_model.discover(vectors)
    assert adjusted_rand_score(labels, found.cluster) > 0.95
    assert len(found) == 5


def test_pcn_carries_over_to_unseen_classes():
    rng = np.random.default_rng(0)
    labels = np.repeat(range(35), 30)
    vectors = rng.normal(0, 1, (35, 16))[labels] + rng.normal(0, 0.2, (len(labels), 16))
    model = jnovelty.train(vectors[labels < 30], labels[labels < 30], config=toy.QUICK)
    found = model.discover(vectors[labels >= 30], "pcn", all_texts=True)
    assert adjusted_rand_score(labels[labels >= 30], found.cluster) > 0.7


def test_pcn_counts_many_wide_classes():
    rng = np.random.default_rng(0)
    labels = np.repeat(range(40), 20)
    vectors = rng.normal(0, 1, (40, 384))[labels] + rng.normal(0, 1.5, (len(labels), 384))
    model = jnovelty.train(vectors[labels < 12], labels[labels < 12], config=toy.QUICK)
    found = model.discover(vectors[labels >= 12], "pcn", all_texts=True)
    assert len(found) == pytest.approx(28, abs=4)
    assert adjusted_rand_score(labels[labels >= 12], found.cluster) > 0.8


def test_pcn_does_not_cut_broad_classes_into_all_their_pieces():
    # Four classes of three pieces each, where every piece lies next to another class's.
    pieces = np.repeat(range(12), 5)
    tree = complete(1.5 ** pieces[:, None])
    assert fcluster(tree, pcn._best_cut(tree, pieces % 4), "distance").max() <= 6
    assert fcluster(tree, pcn._best_cut(tree, pieces), "distance").max() == 12


def test_pcn_joins_strays_to_their_class_and_keeps_a_small_class_apart():
    groups = np.repeat(range(5), [50, 50, 3, 3, 3])
    places = np.array([0, 1, 0.3, 1.4, 9])[groups]
    joined = pcn._with_strays_joined(groups, np.abs(places[:, None] - places), height=2)
    np.testing.assert_array_equal(joined, np.array([0, 1, 0, 1, 2])[groups])


@pytest.mark.parametrize("method", ["graph", "pcn", "kmeans"])
def test_a_given_number_of_groups(method, vector_model):
    vectors, labels = sized([30] * 3)
    found = vector_model.discover(vectors, method, clusters=3, all_texts=True)
    assert adjusted_rand_score(labels, found.cluster) > 0.9
    assert len(vector_model.discover(vectors[:2], method, clusters=3)) == 2


def test_a_big_class_stays_whole_and_small_ones_are_found(vector_model):
    vectors, labels = sized([1500, 100, 12, 6])
    found = vector_model.discover(vectors)
    assert [set(labels[group.rows]) for group in found] == [{4}, {5}, {6}, {7}]
    assert (found.cluster < 0).mean() < 0.05


def test_noise_and_false_alarms_are_nothing_new(vector_model):
    assert not vector_model.discover(toy.blobs(range(4), 500, seed=1)[0])
    wide = jnovelty.train(*toy.blobs(range(4), 50, width=64, spread=0.05), config=toy.QUICK)
    found = wide.discover(np.random.default_rng(0).normal(0, 1, (500, 64)))
    assert found.flagged.all()
    assert len(found) == 0
    assert (found.cluster == -1).all()


def test_a_clear_new_class_is_found_in_a_flood_of_known_texts(vector_model):
    known, new = toy.blobs(range(4), 15_000, seed=1)[0], toy.blobs([4], 30, seed=2)[0]
    (group,) = vector_model.discover(np.concatenate([new, known]))
    assert set(group.rows) >= set(range(28))


@pytest.mark.parametrize("method", ["graph", "kmeans"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_tiny_pools(count, method, model):
    texts = ["oak elm ash fir", "elm oak yew fir", "fir ash oak yew"][:count]
    found = model.discover(
        texts, method, all_texts=True, clusters=1 if method == "kmeans" else None
    )
    assert len(found.cluster) == count
    assert len(found) == (count == 3 or (method == "kmeans" and count == 1))


def test_groups_are_described_and_ranked(model, pool):
    texts, labels = pool
    found = model.discover(texts)
    np.testing.assert_array_equal(found.flagged, model.detect(texts).novel)
    assert (found.cluster[~found.flagged] == -1).all()
    assert sorted(labels[group.rows[0]] for group in found[:3]) == sorted(toy.NEW)
    assert sum(group.size for group in found[3:]) < 5
    ranks = [group.size * group.tightness for group in found]
    assert ranks == sorted(ranks, reverse=True)
    for at, group in enumerate(found[:3]):
        assert set(np.flatnonzero(found.cluster == at)) == set(group.rows)
        assert set(group.keywords) == set(toy.TOPICS[labels[group.rows[0]]].split())
        assert set(group.name.split("_")) == set(group.keywords[:2])
        assert group.typical == tuple(texts[group.rows[:10]])
        assert group.borderline == tuple(texts[group.rows[-5:]])
        assert group.nearest in model.classes
    grown = model.accommodate(*found.feedback({g.cluster: labels[g.rows[0]] for g in found}))
    probes, truth = toy.texts(toy.TOPICS, 5, seed=2)
    assert grown.detect(probes).nearest.tolist() == truth
    with pytest.raises(jnovelty.InputError, match="no group 9"):
        found.feedback({9: "other"})


def test_order_copies_and_blank_texts_change_nothing(model, pool):
    texts, expected = pool[0], model.discover(pool[0], all_texts=True).cluster
    found = model.discover([*texts[::-1], texts[0].upper(), "", "", "", "ᚠᚢᚦ"], all_texts=True)
    assert adjusted_rand_score(expected, found.cluster[: len(texts)][::-1]) == 1
    assert found.cluster[-5:].tolist() == [found.cluster[len(texts) - 1], -1, -1, -1, -1]


def test_a_text_that_comes_again_and_again_is_a_group(model):
    (group,) = model.discover(["oak elm ash"] * 20)
    assert (group.size, group.typical) == (20, ("oak elm ash",))


def test_a_large_pool_is_sampled_and_keeps_its_small_classes(vector_model, monkeypatch):
    monkeypatch.setattr(base, "SAMPLE", 600)
    vectors, labels = sized([15_000, 5_000, 25])
    tracemalloc.start()
    found = vector_model.discover(vectors, all_texts=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # all the cosines would take 1.6 GB
    assert [np.bincount(labels[group.rows]).argmax() for group in found] == [4, 5, 6]


def test_closeness_is_the_mean_cosine_with_the_others():
    x, clusters = base.unit(toy.blobs([0], 6)[0]), np.array([0, 0, 0, 1, -1, 0])
    cosines = x @ x.T
    expected = [cosines[0, [1, 2, 5]].mean(), np.nan, np.nan]
    np.testing.assert_allclose(base.closeness(x, clusters)[[0, 3, 4]], expected, rtol=1e-5)


def test_suggested_names_never_collide():
    words = [["card", "lost"], ["lost", "card", "found"], ["refund"], []]
    assert keywords.names(words, [["I lost my card"], [], [], []], ["Refund", "group_3"]) == [
        "lost_card",
        "lost_card_found",
        "group_2",
        "group_3_new",
    ]
    assert keywords.keywords(["?", "!"], np.array([0, 0])) == [[]]
    texts = ["The card expires", "my card will expire", "It expires", *["other"] * 9]
    assert keywords.keywords(texts, np.array([0] * 3 + [-1] * 9)) == [["card", "expires"]]


@pytest.mark.parametrize("groups", [1, 2, 12])
def test_groups_do_not_overlap_on_the_map(groups):
    x, labels = toy.blobs(range(groups), 20)
    points = layout.positions(x, np.split(np.arange(len(x)), groups))
    centres = np.array([points[labels == label].mean(0) for label in range(groups)])
    assert (np.linalg.norm(points[:, None] - centres, axis=2).argmin(1) == labels).all()


def rows_of(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def groups(saved, pool):
    write_csv("pool.csv", *pool)
    result = run("discover", "pool.csv", "--output", "groups.csv")
    assert "accommodate groups.csv --name 0=LABEL" in result.stderr
    return rows_of("groups.csv")


def test_the_output_has_every_row_and_is_the_same_in_any_process(groups, pool):
    assert list(groups[0]) == ["text", "input_label", "cluster", "keywords", "label"]
    assert [row["text"] for row in groups] == list(pool[0])
    assert {row["label"] for row in groups} == {""}
    piped = python("-m", "jnovelty", "discover", "pool.csv", PYTHONHASHSEED="7").splitlines()
    clusters = [json.loads(line)["cluster"] for line in piped]
    assert clusters == [int(row["cluster"]) if row["cluster"] else None for row in groups]


def save(rows):
    with open("groups.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def test_naming_clusters_merges_them_and_leaves_the_others_out(groups):
    next(row for row in groups if row["cluster"] == "0")["label"] = "fruit"
    named = sum(row["cluster"] in ("0", "2") for row in groups)
    save([row | {"cluster": row["cluster"] and row["cluster"] + ".0"} for row in groups])
    report = reported("accommodate", "groups.csv", "--name", "0=a=b", "--name", "2 = a=b")
    assert (report["added"], report["rows"]) == (["a=b"], named)
    assert reported("info")["per_class"]["a=b"]["rows"] == named - 1


def test_a_filled_in_file_is_feedback(groups):
    assert "no row has a label" in refused("accommodate", "groups.csv")
    save([row | {"label": row["input_label"] * (row["cluster"] == "1")} for row in groups])
    assert set(reported("accommodate", "groups.csv")["added"]) < set(toy.NEW)
    assert "cluster 1 has a label" in run("accommodate", "groups.csv", "--name", "1=x").stderr


def test_the_printed_next_command_works(model, pool):
    model.save("my model")
    Path("pool.csv").write_text("\n".join(["the body", *pool[0]]))
    given = "pool.csv", "--model", "my model", "--text-column", "the body", "--output", "a b.csv"
    command = run("discover", *given).stderr.partition("group 0: jnovelty")[2]
    assert reported(*shlex.split(command))["added"] == ["LABEL"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("accommodate groups.csv --name 9=x", "has no cluster 9"),
        ("accommodate groups.csv --name refund", "as 3=refund"),
        ("accommodate groups.csv --name 0=", "as 3=refund"),
        ("accommodate groups.csv --name 0=a --name 0=b", "two names"),
        ("accommodate groups.csv --name 0=a --label-column input_label", "Leave --label-column"),
        ("accommodate new.csv --name 0=a", "no column 'cluster'"),
        ("discover", "not trained on the sample"),
        ("discover pool.csv --method mahdist", "graph, pcn, kmeans"),
        ("discover pool.csv --method kmeans", "how many clusters"),
        ("discover pool.csv --method pcn", "needs 4 known classes"),
        ("discover pool.csv --clusters 0", "from 1 to 1,000"),
        ("discover pool.csv --all --false-alarm-rate 0.2", "no false-alarm rate applies"),
        ("discover pool.csv --report pool.csv", "end its name in .html"),
        ("discover pool.csv --report no/page.html", "no folder no"),
    ],
)
def test_refusals(arguments, message, groups):
    assert message in refused(*arguments.split())


def test_an_empty_pool_still_writes_its_files(saved):
    Path("none.csv").write_text("text\n")
    result = run("discover", "none.csv", "--output", "groups.csv", "--report", "review.html")
    assert "Nothing new" in result.stderr
    assert Path("groups.csv").read_text("utf-8-sig").split() == ["text,cluster,keywords,label"]
    assert Path("review.html").exists()


def test_known_classes_seed_their_groups():
    # Two known classes lie closer together than the halves of a wide novel one.
    rng, axes = np.random.default_rng(0), np.eye(12)
    centres = np.array([axes[0] + 0.25 * axes[1], axes[0] - 0.25 * axes[1], axes[2], axes[3]])
    labels = np.repeat(range(4), 100)
    known, vectors = centres[labels] + rng.normal(0, 0.08, (2, 400, 12))
    vectors[300:, 4] += rng.normal(0, 0.5, 100)
    model = jnovelty.train(known[:300], labels[:300], config=toy.QUICK)
    seeded, plain = (
        adjusted_rand_score(
            labels, model.discover(vectors, own, all_texts=True, clusters=4).cluster
        )
        for own in ("graph", "kmeans")
    )
    assert seeded > 0.95 > 0.8 > plain


def test_random_letters_are_noise_and_a_new_topic_is_not():
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    noise = [" ".join("".join(rng.choice(letters, 6)) for _ in range(4)) for _ in range(30)]
    texts = np.array(noise + toy.texts(["tree"], 30)[0], object)
    known = np.array(toy.texts(toy.OLD, 5)[0], object)
    assert keywords.are_noise(texts, np.repeat([0, 1], 30), known).tolist() == [True, False]


@pytest.mark.parametrize(
    ("texts", "word"),
    [
        (["मेरा किराया बताओ", "किराया कितना है"], "किराया"),
        (["我的订单在哪里", "请取消订单"], "订单"),
        (["ขอคืนสินค้าได้ไหม", "สินค้าเสียหาย"], "สินค้า"),
        (["Meine Überweisung fehlt", "die überweisung, bitte"], "überweisung"),
    ],
)
def test_keywords_are_whole_words_in_any_script(texts, word):
    others = toy.texts(toy.OLD, 5)[0]
    assert keywords.keywords(texts + others, np.array([0, 0] + [-1] * 15))[0][0] == word
