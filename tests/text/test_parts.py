"""Cutting a message into parts, dropping its details, and what a gate may hold."""

from pathlib import Path

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import jnovelty
from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.text import details, messages, parts

PIECES = [
    "oak",
    "Thanks",
    "Hi",
    " ",
    "\n",
    "> ",
    ". ",
    ", ",
    ": ",
    "[",
    "]",
    "From: a",
    "Date: 1",
    "😀",
]
MESSAGES = st.lists(st.sampled_from([*PIECES, BETWEEN_COLUMNS]), max_size=40).map("".join)


def cut(text):
    return [(parts.text_of(text, part), part.depth) for part in parts.split(text, {"Order"})]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It broke. Dr. A. Smith saw it! Why?", ["It broke.", "Dr. A. Smith saw it!", "Why?"]),
        ("Country: Spain\nMessage: it came late", ["Country: Spain", "Message", "it came late"]),
        ("[10:42] A Sender: it came late", ["[10:42]", "A Sender", "it came late"]),
        ("hi there it came late Order 5", ["hi there", "it came late", "Order 5"]),
        ("do you work with Lyft?", ["do you work with Lyft?"]),
        ("卡丢了。请帮我", ["卡丢了。", "请帮我"]),
        ("-----\n***", []),
    ],
)
def test_a_message_is_cut_at_lines_sentences_fields_and_outer_clauses(text, expected):
    assert [part for part, _ in cut(text)] == expected


def test_a_wrapped_line_is_one_part():
    text = "The parcel that you sent me last week has not arrived at my\nhouse or at the office"
    assert cut(text) == [(text, 0)]


def test_quoted_mails_lie_deeper():
    text = "new\n> older\n>> oldest\nlast\nFrom: A Sender\nSent: Monday\nTo: Shop\nforwarded"
    assert [depth for _, depth in cut(text)] == [0, 1, 2, 0, 1, 1, 1, 1]
    assert {depth for _, depth in cut("it failed\nFrom: savings\nTo: checking")} == {0}


@given(MESSAGES)
def test_every_letter_is_in_exactly_one_part(text):
    found = list(parts.split(text, {"Thanks"}))
    letters = [sign for part in found for sign in text[part.start : part.end] if sign.isalnum()]
    assert letters == [sign for sign in text if sign.isalnum()]


@given(MESSAGES)
def test_some_part_is_always_read_and_the_columns_stay(model, text):
    [request] = model._state.encoder.requests_in([text])
    assert request.count(BETWEEN_COLUMNS) == text.count(BETWEEN_COLUMNS)
    assert bool(list(parts.split(request))) == bool(list(parts.split(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cancel order 123-4567890, please", "cancel order, please"),
        ("#55 is late (AB12345)", "is late"),
        ("see https://example.com/a?b=1. Or www.example.org", "see. Or"),
        ("write to a.b@example.com today", "write to today"),
        *((text, text) for text in ("$12500 or 20000 or 12,345.67", "on 2026-01-15", "error 404")),
        *((text, text) for text in ("paid 15750 euros", "USD 12345", "order.and/or refund")),
        ("is\0it 1234567", "is\0it"),
        *((text, text) for text in ("1234567", "https://example.com", "and/or a.b")),
    ],
)
def test_ids_links_and_addresses_go_unless_they_are_all_there_is(text, expected):
    assert details.without(text, details.KINDS) == expected


def test_details_stay_where_they_tell_the_classes_apart(config, model):
    texts = toy.texts(["fruit"], 60)[0]
    linked = [f"{text} https://example.com/iron/zinc/gold" for text in texts[:30]]
    by_link = jnovelty.train([*linked, *texts[30:]], ["spam"] * 30 + ["fruit"] * 30, config=config)
    assert by_link._state.encoder.gate.dropped_details == ("addresses", "ids")
    assert "https" in by_link._state.encoder.requests_in(["apple pear\nhttps://example.com/a"])[0]
    np.testing.assert_allclose(model.embed(linked), model.embed(texts[:30]), atol=1e-6)


def test_links_stay_whose_words_name_the_class_and_others_go(config):
    texts, labels = toy.texts(toy.OLD, 20)
    for pages, dropped in ((labels, ("addresses", "ids")), (["a", "b"] * 30, details.KINDS)):
        pairs = zip(texts, pages, strict=True)
        linked = [f"{text} https://example.com/x{page}" for text, page in pairs]
        model = jnovelty.train(linked, labels, config=config)
        assert model._state.encoder.gate.dropped_details == dropped


def test_a_long_message_is_judged_only_as_far_as_it_is_read(model):
    gate, judged = model._state.encoder.gate, []

    def embed(strings):
        judged.extend(strings)
        return model._state.encoder.embed_texts(strings)

    text = "apple pear plum grape melon the\n" * 5_000
    assert messages.requests_in([text], gate, embed, reach=1_000) == [text]
    assert len(judged) < 50


def test_a_forgotten_text_leaves_the_gate(config):
    texts, labels = toy.texts(toy.OLD, 20)
    secret = "oak yew elm fir ash oak"
    model = jnovelty.train([*texts, secret], [*labels, "fruit"], config=config)
    trace = model.embed([secret])[0]

    def holds(gate):
        return bool((np.abs(gate.examples - trace).max(axis=1) < 1e-2).any())

    assert holds(model._state.encoder.gate)
    assert not holds(model.forget(texts=[secret])._state.encoder.gate)
    model.save("model")
    model.forget(texts=[secret], purge=True).save("model")
    assert not holds(jnovelty.load("model")._state.encoder.gate)
    assert len(list(Path("model/weights").iterdir())) == 3  # the encoder, the head and one gate


def test_only_an_export_of_the_kernel_has_embeddings_of_the_texts_in_its_gate(model):
    embedding = model.embed(toy.texts(toy.OLD, 40)[0][:1])[0]
    for method, is_held in (("kernel", True), ("mahdist", False)):
        model.export(method, method=method)
        with np.load(f"{method}/calibration.npz") as arrays:
            assert (np.abs(arrays["gate_examples"] - embedding).max(axis=1) < 1e-2).any() == is_held


def test_the_gate_of_an_export_works_beside_the_kernel_s_ngrams(config):
    model = jnovelty.train(*toy.tickets(40), config=config)
    model.export("export")
    with np.load("export/calibration.npz") as arrays:
        assert {"gate_examples", "ngram_hashes"} <= set(arrays)
    texts = toy.tickets(5, seed=1)[0]
    found = jnovelty.Export("export").detect(texts)
    np.testing.assert_allclose(found.score, model.detect(texts).score, atol=1e-4)
