"""Measure what an emoji beside a request does: python benchmarks/emoji_texts.py [PRESET]

Each known text of BANKING77's validation split gets one emoji, which is read in three ways: as
the model reads it, as it is typed, and by its name. The requests of one or two words are
CLINC150's, from its validation split.
"""

import json
import sys
import unicodedata
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np
from common import known_classes, table

import jnovelty

EMOJI = "🙏😡😭😩🤔👍👎😊😂🙂😤💳❌👀🙈"
SHORT_WORDS = 2


def compare(model: jnovelty.Model, texts: Sequence[str], name: str) -> None:
    """Print the false alarms, and the share of texts whose class changes, for each reading."""
    drawn = np.random.default_rng(0).choice(list(EMOJI), len(texts))
    pairs = list(zip(texts, drawn, strict=True))
    glued = [f"{text}{emoji}" for text, emoji in pairs]
    found = {
        "plain": model.detect(texts),
        "as the model reads it": model.detect(glued),
        "named": model.detect([f"{t} {unicodedata.name(emoji).lower()}" for t, emoji in pairs]),
    }
    with patch("jnovelty.text.reader.with_emoji_read", lambda text, knows: text):
        found["as typed, glued"] = model.detect(glued)
        found["as typed, spaced"] = model.detect([f"{text} {emoji}" for text, emoji in pairs])
    for reading, answers in found.items():
        figures = {
            "texts": len(texts),
            "false alarms": round(answers.novel.mean(), 3),
            "other class": round(np.mean(answers.nearest != found["plain"].nearest), 3),
        }
        print(name, reading, json.dumps(figures), sep="\t", flush=True)


def main() -> None:
    preset = sys.argv[1] if len(sys.argv) > 1 else "default"
    train, dev = table("banking77/train.tsv"), table("banking77/dev.tsv")
    known = known_classes(train.labels, seed=1)
    train = train.of_classes(known)
    model = jnovelty.train(train.inputs, train.labels, config=preset)
    compare(model, dev.of_classes(known).inputs, "banking77")

    train, dev = table("clinc150/train.tsv"), table("clinc150/dev.tsv")
    short = dev.take(np.array([len(text.split()) <= SHORT_WORDS for text in dev.inputs]))
    train = train.of_classes(short.labels)
    model = jnovelty.train(train.inputs, train.labels, config=preset)
    compare(model, short.inputs, "clinc150, short")


if __name__ == "__main__":
    main()
