"""Kept columns, and forgetting or erasing the rows of one customer."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, detected, refused, reported, run, write_csv, write_table
from reviewing import call, change, served

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.core.inputs import text_ids
from jnovelty.core.kept import as_kept

CUSTOMER = "customer-17-quixote"
SHARED = "apple pear plum please"  # the customer and another one both wrote it
THEIRS = {
    "train": "grape melon xqtrain",
    "feedback": "oak elm xqfeedback",
    "audit": "iron zinc xqaudit",
    "traffic": "owl hawk xqtraffic",
}


def customers(count):
    """Values of the 49 other customers, in turn."""
    return [f"customer-{number % 49 + 100}" for number in range(count)]


def table(name, texts, labels, label):
    """A table of the other customers' rows, and one of the customer's own."""
    return write_table(
        f"{name}.csv",
        text=[*texts, THEIRS[name]],
        label=[*labels, label],
        customer=[*customers(len(texts)), CUSTOMER],
    )


def rows():
    return [json.loads(line) for line in run("rows").stdout.splitlines()]


def all_bytes(*folders):
    return b"".join(data for folder in folders for data, _ in contents(folder).values())


@pytest.fixture
def fifty(files):
    """A model in which the customer has a row of every role."""
    texts, labels = toy.mixed(toy.OLD, 40)
    run("train", table("train", [SHARED, *texts], ["fruit", *labels], "fruit"),
        "--config", "quick.yaml", "--keep-column", "customer")  # fmt: skip
    run("accommodate", write_table("same.csv", text=[SHARED], label=["fruit"], customer=[CUSTOMER]))
    run("accommodate", table("feedback", *toy.mixed(["tree"], 10, seed=1), "tree"))
    run("calibrate", table("audit", *toy.mixed(toy.OLD, 10, seed=2), "metal"))
    run("adapt", table("traffic", *toy.mixed(toy.TOPICS, 20, seed=3), ""), "--force")
    return Path("jnovelty-model")


def test_one_customer_of_fifty_is_erased_without_a_trace(fifty):
    before = rows()
    theirs = {row["text"]: row["role"] for row in before if row["customer"] == CUSTOMER}
    assert theirs == {SHARED: "feedback"} | {text: role for role, text in THEIRS.items()}
    assert len({row["customer"] for row in before}) == 50
    embeddings = jnovelty.load(fifty)._state.rows
    embeddings = embeddings.embeddings[np.isin(embeddings.texts, list(THEIRS.values()))]
    traces = [b"quixote", b"xqtrain", b"xqfeedback", b"xqaudit", b"xqtraffic"]
    traces += [
        *map(bytes, embeddings),
        *map(np.ndarray.tobytes, text_ids(THEIRS.values())[:, None]),
    ]
    assert all(trace in all_bytes(fifty) for trace in traces)

    result = run("forget", "--where", f"Customer={CUSTOMER}", "--purge")
    assert "Forgot 5 rows" in result.stdout
    assert rows() == [row for row in before if row["customer"] != CUSTOMER]
    left = all_bytes(fifty) + pickle.dumps(jnovelty.load(fifty))
    assert [trace for trace in traces if trace in left] == []
    assert (reported("info")["erased"], reported("info")["erased_values"]) == (4, 1)

    # Their rows stay out, by the value or by the text. The other customer's same text comes in.
    new = write_table("new.csv", text=["yew xqnew", SHARED], label=["tree", "fruit"],
                      customer=[CUSTOMER, "customer-999"])  # fmt: skip
    assert "1 row whose value in a kept column was erased" in run("accommodate", new).stderr
    bare = write_csv("bare.csv", [THEIRS["audit"], "tin lead"], ["metal"] * 2)
    assert "1 row whose text was erased" in run("calibrate", bare).stderr
    run("adapt", "traffic.csv", "--force")
    run("train", "train.csv", "--config", "quick.yaml", "--keep-column", "customer", "--overwrite")
    assert [trace for trace in [b"xqnew", *traces] if trace in all_bytes(fifty)] == []


def test_a_purge_can_follow_and_reaches_what_only_other_versions_hold(fifty):
    run("forget", "--where", f"customer={CUSTOMER}")
    assert CUSTOMER not in {row["customer"] for row in rows()}
    assert b"quixote" in all_bytes(fifty)
    run("forget", "--where", f"customer={CUSTOMER}", "--purge")
    assert b"quixote" not in all_bytes(fifty)
    assert "--restore-erased" in refused(
        "accommodate", write_csv("a.csv", [THEIRS["train"]], ["x"])
    )
    run("forget", "--where", f"customer={CUSTOMER}", "--purge")  # a repeated request is no error
    run("accommodate", "feedback.csv", "--restore-erased")
    assert CUSTOMER in {row["customer"] for row in rows()}


@pytest.mark.parametrize("purge", [[], ["--purge"]], ids=["forget", "purge"])
def test_a_mistyped_request_is_refused_and_deletes_nothing(config, purge):
    texts, labels = toy.texts(toy.OLD, 10)
    kept = {"customer": customers(30), "ticket": range(30)}
    jnovelty.train(texts, labels, config=config, keep_columns=kept).save("jnovelty-model")
    for conditions, words in (
        (["customer=customer-10"], "no row whose 'customer' is 'customer-10'"),
        (["customer=customer-100", "customer=nobody"], "is 'nobody'"),
        (["client=customer-100"], "It keeps 'customer', 'ticket'"),
        (["customer=customer-100", "ticket=3"], "one column at a time"),
        (["customer="], "as customer=17"),
    ):
        where = [word for condition in conditions for word in ("--where", condition)]
        assert words in refused("forget", *where, *purge)
    assert reported("info")["versions"] == [1]


def test_values_are_shown_and_never_teach_or_enter_an_export(config):
    texts, labels = toy.mixed(toy.OLD, 20)
    kept = {"customer": [f"{label}-quixote" for label in labels], "id": range(60)}
    model = jnovelty.train(texts, labels, config=config, keep_columns=kept)
    plain = jnovelty.train(texts, labels, config=config)
    np.testing.assert_array_equal(model.detect(texts).score, plain.detect(texts).score)
    assert {(row["text"], row["input_id"]) for row in model.rows()} == {
        (text, str(number)) for number, text in enumerate(texts)
    }
    model.save("jnovelty-model")
    nearest = detected("--text", texts[0], "--explain")[0]["neighbours"][0]
    assert (nearest["text"], nearest["customer"], nearest["input_id"]) == (
        *(texts[0], "fruit-quixote", "0"),
    )
    model.forget(where={"id": [1, 2.0]}, purge=True).export("export")
    assert b"quixote" not in all_bytes("export")


def test_a_file_of_rows_gives_its_values_back(files):
    texts, labels = toy.texts(toy.OLD, 10)
    write_table("data.csv", text=texts, label=labels, id=[f"={number}" for number in range(30)])
    run("train", "data.csv", "--config", "quick.yaml", "--keep-column", "id")
    before = rows()
    run("rows", "--output", "rows.csv")
    assert "lacks" not in run("accommodate", "rows.csv").stderr
    assert rows() == before
    run("train", "rows.csv", "--config", "quick.yaml", "--keep-column", "id", "--overwrite")
    assert rows() == before


def test_a_first_file_must_have_the_column_and_a_later_one_gets_a_warning(files):
    train = "train", "old.csv", "--config", "quick.yaml", "--keep-column"
    assert "no column 'customer' to keep" in refused(*train, "customer")
    assert "stores 'Label' anyway" in refused(*train, "Label")
    run("train", table("train", *toy.texts(toy.OLD, 10), "fruit"), *train[2:], "customer")
    assert "new.csv lacks the column 'customer'" in run("accommodate", "new.csv").stderr
    assert {row["customer"] for row in rows() if row["role"] == "feedback"} == {None}


def test_a_nested_field_can_be_kept(files):
    pairs = enumerate(zip(*toy.texts(toy.OLD, 10), strict=True))
    records = [{"text": text, "label": label, "user": {"id": n}} for n, (text, label) in pairs]
    Path("data.json").write_text(json.dumps(records))
    run("train", "data.json", "--config", "quick.yaml", "--keep-column", "user.id")
    assert "Forgot 1 row" in run("forget", "--where", "user.id=7").stdout


def test_a_model_can_start_keeping_a_column_and_its_rows_can_get_their_values(saved):
    run("train", "--from", saved, "--keep-column", "customer")
    before = rows()
    texts, labels = toy.texts(toy.OLD, 40)
    run("accommodate", write_table("a.csv", text=texts, label=labels, customer=customers(120)))
    assert [row | {"customer": None} for row in rows()] == before
    assert all(row["customer"] for row in rows())


def test_a_review_stores_the_values_of_its_pool(config):
    texts, labels = toy.texts(toy.OLD, 20)
    model = jnovelty.train(texts, labels, config=config, keep_columns={"customer": customers(60)})
    model.save("jnovelty-model")
    pool = toy.texts(["tree"], 20, seed=1)[0]
    kept = as_kept({"customer": [f"new-{row}" for row in range(20)]}, ["customer"], 20, "pool")
    with served(texts=pool, kept=kept) as (_, address):
        call(address, "sync", add=change([3, 4], "tree"))
        call(address, "finish", plan=call(address, "preview")["id"])
    feedback = {(row["text"], row["customer"]) for row in rows() if row["role"] == "feedback"}
    assert feedback == {(pool[3], "new-3"), (pool[4], "new-4")}


def test_mistakes_in_python(config, model):
    texts, labels = toy.texts(toy.OLD, 10)
    with pytest.raises(InputError, match="30 rows, but the column 'customer' has 2 values"):
        jnovelty.train(texts, labels, config=config, keep_columns={"customer": [1, 2]})
    with pytest.raises(InputError, match="train with --keep-column"):
        model.forget(where={"customer": 1})
    keeping = jnovelty.train(texts, labels, config=config, keep_columns={"customer": range(30)})
    with pytest.warns(JnoveltyWarning, match="lacks the column 'customer'"):
        keeping.accommodate(["oak"], ["tree"])


def test_a_number_that_pandas_wrote_as_a_float_is_the_same_value(files):
    texts, labels = toy.texts(toy.OLD, 10)
    write_table("data.csv", text=texts, label=labels, customer=range(30))
    run("train", "data.csv", "--config", "quick.yaml", "--keep-column", "customer")
    before = rows()
    floats = [f"{number}.0" for number in range(30)]
    run("accommodate", write_table("again.csv", text=texts, label=labels, customer=floats))
    assert rows() == before
    assert "Forgot 1 row" in run("forget", "--where", "customer=17.0").stdout


def test_a_later_file_with_fewer_columns_wipes_no_value(config):
    kept = {"customer": customers(60), "ticket": range(60)}
    model = jnovelty.train(*toy.texts(toy.OLD, 20), config=config, keep_columns=kept)
    audit, traffic = toy.texts(toy.OLD, 20, seed=1), toy.texts(["tree", "bird"], 30, seed=2)[0]
    model = model.calibrate(*audit, keep_columns=kept).adapt(traffic, force=True, keep_columns=kept)
    fewer = {"ticket": range(60)}
    again = model.calibrate(*audit, keep_columns=fewer)
    again = again.adapt(traffic, force=True, keep_columns=fewer)
    assert all(row["customer"] for row in again.rows())


def test_a_new_model_in_the_folder_cannot_take_an_erased_customer_back(fifty):
    run("forget", "--where", f"customer={CUSTOMER}", "--purge")
    texts, labels = toy.texts(toy.OLD, 10)
    write_table("later.csv", text=[*texts, "yew xqnew"], label=[*labels, "fruit"],
                Customer=[*customers(30), CUSTOMER])  # fmt: skip
    train = "train", "later.csv", "--config", "quick.yaml", "--overwrite"
    assert "add --keep-column customer" in refused(*train)
    run(*train, "--keep-column", "Customer")
    assert b"xqnew" not in all_bytes(fifty)


def test_a_file_of_rows_fills_in_the_audit_and_its_own_ids_are_no_values(saved):
    run("calibrate", write_csv("audit.csv", *toy.texts(toy.OLD, 20, seed=4)))
    listed = rows()
    run("train", "--from", saved, "--keep-column", "id", "--keep-column", "customer")
    columns = {name: [row[name] for row in listed] for name in ("id", "text", "label", "role")}
    run("accommodate", write_table("rows.csv", **columns, customer=customers(len(listed))))
    assert {(bool(row["customer"]), row["input_id"]) for row in rows()} == {(True, None)}


def test_options_that_would_be_ignored_or_misread_are_refused(fifty):
    assert "one at a time" in refused("forget", "fruit", "--where", f"customer={CUSTOMER}")
    assert "stores 'label' anyway" in refused("train", "--from", fifty, "--keep-column", "label")
    assert "reads no table" in refused("train", "--from", fifty, "--label-column", "intent")
    assert "no setting" in run("train", "--from", fifty, "--keep-column", "Customer").stdout
    with pytest.raises(InputError, match="a list of names"):
        jnovelty.train(from_model=jnovelty.load(fifty), keep_columns={"ticket": [1]})
