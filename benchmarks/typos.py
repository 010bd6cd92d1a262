"""Measure the mending of typos: python benchmarks/typos.py alarms | words

`alarms` gives the false alarms on BANKING77's test texts, each with a typo in its longest word.
`words` lists the words that are mended in real texts, and counts those that were right as written.
That judgement is model-labelled. The rules on endings and compounds were added after this list had
been read. `words --newsgroups` gives other texts, after which only the American list was added.
"""

import json
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import click
import numpy as np
from common import data_file, known_classes, table

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.text.spelling import Spelling, spelling_of

KINDS = ("swap", "drop", "add", "hit")
NEWSGROUP_POSTS = 400
# The share of corefx's issues, the oldest, and of DSTC11's texts that give the vocabulary.
TRAINING_SHARE = 0.65
# The mended words that were no typos. When the mending changes, the list has to be read again.
RIGHT_AS_WRITTEN = {
    *("automagically", "dcommit", "dirent", "gras", "improv", "iteratee", "opencl", "ruffalo"),
    *("vlookup", "xaml"),
    *("Filipp", "Saiid", "gations", "kettenring", "reboost", "swtch", "yuch"),  # 20 Newsgroups
}


class Mend(NamedTuple):
    """A word that was mended, and the text around it."""

    data_set: str
    written: str
    read: str
    context: str


def mistyped(text: str, kind: str, rng: np.random.Generator) -> str:
    """Make a typing error in the text's longest word."""
    word = max(re.findall("[A-Za-z]+", text), key=len)
    at, letter = rng.integers(max(len(word) - 1, 1)), rng.choice(list(string.ascii_lowercase))
    pair = word[at : at + 2]
    typed = {"swap": pair[::-1], "drop": pair[1:], "add": letter + pair, "hit": letter + pair[1:]}
    return text.replace(word, word[:at] + typed[kind] + word[at + 2 :], 1)


def records(name: str) -> list[dict]:
    """Read a data set's file of JSON lines."""
    with data_file(name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def real_texts() -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    """Yield each data set's name, its training texts and its test texts."""
    for name in ("banking77", "clinc150", "stackoverflow"):
        yield name, table(f"{name}/train.tsv").inputs, table(f"{name}/test.tsv").inputs
    for name in ("hint3/sofmattress", "hint3/curekart"):
        yield name, table(f"{name}/train.csv").inputs, table(f"{name}/test.csv").inputs
    issues = sorted(records("corefx/issues.jsonl"), key=lambda issue: issue["number"])
    requests = [record["text"] for record in records("dstc11/insurance.jsonl")]
    unsplit = {
        "corefx": [f"{issue['title']}\n\n{issue['body']}" for issue in issues],
        "dstc11": np.random.default_rng(0).permutation(requests).tolist(),
    }
    for name, texts in unsplit.items():
        cut = int(TRAINING_SHARE * len(texts))
        yield name, texts[:cut], texts[cut:]


def newsgroups() -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    """Yield the same for 20 Newsgroups."""
    training, test = (table(f"20newsgroups/{split}.jsonl.gz") for split in ("train", "test"))
    drawn = np.random.default_rng(0).permutation(test.inputs)[:NEWSGROUP_POSTS]
    yield "20newsgroups", training.inputs, drawn


def mends(data_sets: Iterable[tuple[str, Sequence[str], Sequence[str]]]) -> Iterator[Mend]:
    """Yield each word of the test texts that the default encoder and the training texts mend."""
    is_token = load_encoder(load_config().encoder, None, None)._is_token
    for name, training, test in data_sets:
        spelling = spelling_of(training)
        for text in test:
            [plain] = Spelling(()).mended([text], is_token)  # with only its marks changed
            read_words = re.findall(r"\w+", spelling.mended([text], is_token)[0])
            for match, read in zip(re.finditer(r"\w+", plain), read_words, strict=True):
                if match[0] != read:
                    context = plain[max(match.start() - 25, 0) : match.end() + 25]
                    yield Mend(name, match[0], read, " ".join(context.split()))


@click.group()
def main() -> None:
    """Measure the mending of typos."""


@main.command()
@click.option("--split", type=click.Choice(["dev", "test"]), default="test")
def alarms(split: str) -> None:
    """Print the false alarms for each kind of typo, with and without mending."""
    train, test = table("banking77/train.tsv"), table(f"banking77/{split}.tsv")
    known, rng = known_classes(train.labels, seed=1), np.random.default_rng(0)
    train, texts = train.of_classes(known), test.of_classes(known).inputs
    batches = {"plain": texts}
    for kind in KINDS:
        batches[kind] = [mistyped(text, kind, rng) for text in texts]
    for name, mend_typos in {"as is": False, "mended": True}.items():
        model = jnovelty.train(train.inputs, train.labels, mend_typos=mend_typos)
        flagged = {
            kind: round(model.detect(batch).novel.mean(), 3) for kind, batch in batches.items()
        }
        print(name, json.dumps(flagged), flush=True)


@main.command()
@click.option("--newsgroups", "of_newsgroups", is_flag=True)
def words(of_newsgroups: bool) -> None:
    """Print the mended words, and how many of them were right as written."""
    mended = list(mends(newsgroups() if of_newsgroups else real_texts()))
    for mend in mended:
        print("right" if mend.written in RIGHT_AS_WRITTEN else "typo", *mend, sep="\t")
    right = sum(mend.written in RIGHT_AS_WRITTEN for mend in mended)
    print(json.dumps({"mended": len(mended), "right as written": right}))


if __name__ == "__main__":
    main()
