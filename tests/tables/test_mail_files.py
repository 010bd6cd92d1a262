"""Mails as a table: .eml, mbox, and folders of them."""

import csv
import gzip
import random
from email.message import EmailMessage
from pathlib import Path

import pytest
import toy
from helpers import detected, reported, run, write_table

from jnovelty import InputError, JnoveltyWarning
from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.tables import reading
from jnovelty.tables.mail_message import read_mail
from jnovelty.tables.source import Source

SEPARATOR = b"From anna@example.com Mon Mar  2 09:00:00 2026\n"


def mail(subject="Card", body="It is lost.", **content):
    message = EmailMessage()
    message["From"] = "Anna <anna@example.com>"
    message["Date"] = "Mon, 02 Mar 2026 09:00:00 +0100"
    message["Message-ID"] = "<1@example.com>"
    message["Subject"] = subject
    message.set_content(body, **content)
    return message


def mbox(*messages):
    return b"".join(SEPARATOR + bytes(message) + b"\n" for message in messages)


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(bytes(data))
    return path


def records(path, labelled=False, **options):
    table = reading.read_table(Source(path, **options), labelled)
    return [record for chunk in table.chunks for record in chunk.records]


def test_a_mail_is_one_row_whose_text_is_its_subject_and_body():
    message = mail("Gebühr für die Überweisung " * 4, "Wofür?", charset="latin-1", cte="base64")
    message.add_alternative("<p>not this</p>", subtype="html")
    message.add_attachment("nor this", filename="März.txt")
    [row] = records(write("one.eml", message))
    assert row == {
        "subject": ("Gebühr für die Überweisung " * 4).strip(),
        "body": "Wofür?",
        "from": "Anna <anna@example.com>",
        "to": "",
        "date": "2026-03-02T09:00:00+01:00",
        "message_id": "<1@example.com>",
        "attachments": "März.txt",
    }
    [text] = reading.inputs_of(reading.read_table(Source("one.eml")))
    assert text == row["subject"] + BETWEEN_COLUMNS + "Wofür?"


def test_html_is_read_where_there_is_no_plain_text():
    message = mail(body=" ")
    message.add_alternative("one <b>two</b><blockquote>three</blockquote>", subtype="html")
    assert read_mail(bytes(message), "utf-8").cells["body"] == "one two\n> three"


@pytest.mark.parametrize(
    ("rest", "body", "fault"),
    [
        (b"\ncaf\xc3\xa9\r\nau lait", "café\nau lait", None),
        (b"Content-Type: text/plain; charset=iso-8859-1\n\n\x80 5", "€ 5", None),
        (b"Content-Type: text/plain; charset=us-ascii\n\ncaf\xc3\xa9", "café", None),
        (b"Content-Type: text/plain; charset=gb2312\n\n\xbf\xa8", "卡", None),
        (b"Content-Type: text/plain; charset=nonesuch\n\ncaf\xe9", "café", "encoding"),
        (b"Content-Type: text/plain; charset=utf-8\n\ncaf\xe9", "caf\ufffd", "encoding"),
        (
            b"Content-Type: text/plain; format=flowed\n\na \nb\n> c \n> d \n From\n-- \ne",
            "a b\n> c d \nFrom\n-- \ne",
            None,
        ),
        (b"Content-Type: text/plain; format=flowed; delsp=yes\n\nca \nrd", "card", None),
        (b"Content-Type: message/rfc822\n\nSubject: b\n\none\ntwo", "> one\n> two", None),
        (b"Content-Type: multipart/mixed; boundary=x\n\n--x\n\ncut of", "cut of", "broken"),
        (b"Content-Type: multipart/mixed\n\nno boundary", "no boundary", "broken"),
        (b"Content-Transfer-Encoding: base64\n\nb2Fr!", "oak", "broken"),
        (b"Content-Type: image/png\n\nabc", "", "no text"),
    ],
)
def test_a_body_is_decoded_and_its_faults_are_noted(rest, body, fault):
    read = read_mail(b"Subject: a\n" + rest, "utf-8")
    assert read.cells["body"] == body
    assert [fault in noted for noted in read.faults] == ([True] if fault else [])


@pytest.mark.parametrize(
    ("written", "subject"),
    [
        (b"caf\xc3\xa9 =?iso-8859-1?Q?cr=E8me?= x", "café crème x"),
        (b"=?utf-8?Q?caf=C3?=\n =?utf-8?Q?=A9?=", "café"),
        (b"=?nonesuch?Q?oak?=", "oak"),
        (b"=?utf-8?B?a?=", "=?utf-8?B?a?="),
    ],
)
def test_a_subject_is_decoded(written, subject):
    assert read_mail(b"Subject: " + written + b"\n\na", "utf-8").cells["subject"] == subject


def test_a_mail_that_is_too_deep_or_too_long_gives_a_row_and_a_warning():
    deep = b"Subject: deep\n" + b"Content-Type: message/rfc822\n\n" * 1500 + b"oak"
    write("Inbox", mbox(mail(), deep, b"Subject: long\n\n" + b"oak elm\n" * 130_000))
    with pytest.warns(JnoveltyWarning) as warnings:
        rows = records("Inbox")
    assert [row["subject"] for row in rows] == ["Card", "deep", "long"]
    assert rows[1]["body"].endswith("oak")
    assert "first mail 2, with a broken" in str(warnings[0].message)
    assert "first mail 3, cut to" in str(warnings[1].message)


def test_a_damaged_mail_never_raises():
    message = mail("Gebühr", "Wofür?", cte="quoted-printable")
    message.add_alternative("<p>Wofür?</p>", subtype="html", cte="base64")
    message.add_attachment(b"abc", "image", "png", filename="März.png")
    rng = random.Random(0)
    whole = bytes(message)
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(8):
            start = rng.randrange(len(data))
            data[start : start + rng.randrange(9)] = rng.choices(b"\0\xff\n ;*=?'\"0", k=2)
        "".join(read_mail(bytes(data), "utf-8").cells.values()).encode()


@pytest.mark.parametrize("name", ["Inbox", "all.mbox", "all.mbox.gz", "all.txt"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_mbox_is_cut_only_between_mails(name, line_end):
    body = "Hello\n\nFrom Monday on\nNote: it fails\n>From here too"
    data = mbox(mail("one", body), mail("two")).replace(b"\n", line_end)
    rows = records(write(name, gzip.compress(data) if name.endswith(".gz") else data))
    assert [row["subject"] for row in rows] == ["one", "two"]
    assert rows[0]["body"] == body.replace(">", "")


@pytest.mark.parametrize(
    "lines", ["From Monday on my card fails\nNote: it is new", "From: London\nTo: Leeds"]
)
def test_a_plain_file_that_starts_with_from_is_no_mail(lines):
    assert [row["text"] for row in records(write("texts", lines.encode()))] == lines.split("\n")


def test_a_folder_gives_its_sub_folders_and_mailboxes_as_labels():
    write("mails/cards/2026/a.eml", mail("a"))
    write("mails/cards/17", mail("b"))
    write("mails/cards/notes.txt", b"no mail")
    write("mails/fees.mbox", mbox(mail("c"), mail("d")))
    for path in ("cur/1.host:2,S", "new/2.host", "tmp/3.host"):
        write(f"mails/.Loans/{path}", mail(path[:3]))
    with pytest.warns(JnoveltyWarning, match="left out 1 file, not mails: .*notes.txt"):
        rows = records("mails", labelled=True)
    labels = {row["subject"]: row["label"] for row in rows}
    assert labels == {
        "a": "cards",
        "b": "cards",
        "c": "fees",
        "d": "fees",
        "cur": "Loans",
        "new": "Loans",
    }
    assert Path(rows[-1]["file"]) == Path("mails/fees.mbox")
    assert "label" not in records("mails")[0]


@pytest.mark.parametrize(
    ("name", "data", "path", "message"),
    [
        ("a.eml", bytes(mail()), "a.eml", "has no labels"),
        ("mails/a.eml", bytes(mail()), "mails", "no sub-folders"),
        ("mails/a.csv", b"text\na", "mails", "holds no mails"),
        ("a.eml", b"\xd0\xcf\x11\xe0\0\0", "a.eml", "is not a mail"),
        ("a.mbox", b"From Monday on", "a.mbox", "is not an mbox"),
        ("a.mbox.gz", gzip.compress(mbox(mail()), mtime=0)[:-9], "a.mbox.gz", "not a whole gzip"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused(name, data, path, message):
    write(name, data)
    with pytest.raises(InputError, match=message):
        records(path, labelled=True)


@pytest.mark.parametrize("columns", [["text"], ["subject", "body"], ["title", "body"]])
def test_any_model_reads_the_subject_and_the_body(columns, files):
    texts, labels = toy.texts(toy.OLD, 40)
    write_table("table.csv", label=labels, **dict.fromkeys(columns, texts))
    run("train", "table.csv", "--config=quick.yaml", *(f"--text-column={c}" for c in columns))
    expected = detected("--text", f"gold{BETWEEN_COLUMNS}iron zinc")[0]["score"]
    message = mail("gold", "iron zinc")
    for path, stdin in [
        (write("a.eml", message), None),
        ("-", mbox(message)),
        ("-", bytes(message)),
    ]:
        [row] = detected(path, stdin=stdin)
        assert (row["subject"], row["score"]) == ("gold", pytest.approx(expected, abs=1e-4))


def test_mails_are_trained_on_asked_about_and_taught(files):
    for number, (text, label) in enumerate(zip(*toy.texts(toy.OLD, 20), strict=True)):
        write(f"sorted/{label}/{number}.eml", mail(*text.split(" ", 1)))
    run("train", "sorted", "--config=quick.yaml", "--keep-column=from")
    write("Inbox", mbox(*(mail(*text.split(" ", 1)) for text in toy.texts(["tree"], 10)[0])))
    run("ask", "Inbox", "--count=5", "--output=asked.csv")
    with open("asked.csv", encoding="utf-8-sig", newline="") as file:
        asked = list(csv.DictReader(file))
    cells = {name: [row[name] for row in asked] for name in asked[0]}
    run("accommodate", write_table("asked.csv", **cells | {"label": ["tree"] * len(asked)}))
    assert set(reported("info")["classes"]) == {*toy.OLD, "tree"}
