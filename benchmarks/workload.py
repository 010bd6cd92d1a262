"""The weights and texts of the speed benchmark: the real ones, or random ones of their shape."""

import itertools
import string
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import known_classes, table

MINILM, BASE = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
# Layers, width and heads.
_SHAPES = {MINILM: (6, 384, 12), BASE: (12, 768, 12)}
_QUICK_SHAPE = 1, 32, 2
_WORDS = ["".join(word) for word in itertools.product(string.ascii_lowercase, repeat=4)][:30_517]
BATCH = 32


class Labelled(NamedTuple):
    texts: list[str]
    labels: list[str]

    def of(self, classes: list[str], most: int | None = None) -> "Labelled":
        """Return up to `most` rows of each of these classes."""
        rows = np.concatenate([np.flatnonzero(np.equal(self.labels, y))[:most] for y in classes])
        return Labelled(*([field[row] for row in rows] for field in self))


class Workload(NamedTuple):
    folder: Path
    random: bool
    quick: bool
    precision: str
    device: str

    @property
    def batches(self) -> tuple[int, int]:
        """Return the peer's batch sizes for short texts, the likelier best first."""
        return (BATCH, 128) if self.device == "cpu" else (1_024, 256)

    def encoder(self, name: str) -> str:
        if not self.random:
            return name
        shape = _QUICK_SHAPE if self.quick else _SHAPES[name]
        return random_checkpoint(self.folder / "-".join(map(str, shape)), *shape)

    def intents(self, split: str) -> Labelled:
        if self.random:
            count = {"train": 9_003, "dev": 1_000, "test": 3_080}[split]
            return random_texts(count // 10 if self.quick else count, same_length=self.quick)
        rows = table(f"banking77/{split}.tsv")
        return Labelled(rows.inputs.tolist(), rows.labels.tolist())

    def known(self) -> list[str]:
        return known_classes(self.intents("train").labels, seed=0)

    def articles(self, count: int) -> list[str]:
        if self.random:
            rng = np.random.default_rng(0)
            return [" ".join(rng.choice(_WORDS, 510)) for _ in range(4 if self.quick else count)]
        texts = table("c50/test.jsonl.gz").inputs
        return texts[:: len(texts) // count].tolist()

    def incoming(self) -> list[str]:
        if self.random:
            return random_texts(100 if self.quick else 20_000).texts
        texts = [text for split in ("train", "dev", "test") for text in self.intents(split).texts]
        return [*texts, *table("clinc150/train.tsv").inputs][:20_000]


def random_texts(
    count: int, same_length: bool = False, classes: Sequence[int] = range(77)
) -> Labelled:
    """Make texts as long as BANKING77's.

    Each class draws on 60 words, half of them its own.
    """
    rng = np.random.default_rng(count)
    lengths = np.full(count, 10) if same_length else np.rint(rng.lognormal(2.4, 0.55, count)) + 1
    labels = np.resize(classes, count)
    pairs = zip(labels, lengths.astype(int), strict=True)
    texts = [" ".join(_WORDS[at] for at in 30 * y + rng.integers(60, size=n)) for y, n in pairs]
    return Labelled(texts, list(map(str, labels)))


def random_checkpoint(folder: Path, layers: int, width: int, heads: int) -> str:
    if not folder.exists():
        import transformers

        transformers.set_seed(0)
        transformers.logging.disable_progress_bar()
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
        config = transformers.BertConfig(
            hidden_size=width,
            intermediate_size=4 * width,
            num_hidden_layers=layers,
            num_attention_heads=heads,
        )
        transformers.BertModel(config).save_pretrained(folder)
        vocabulary = {word: number for number, word in enumerate(words)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return str(folder)


def sorted_batches(lengths: list[int], count: int) -> list[np.ndarray]:
    """Pick batches evenly spaced among those of an epoch that is sorted by length."""
    order = np.argsort(lengths, kind="stable")
    starts = (np.arange(count) + 0.5) / count * (len(order) - BATCH)
    return [order[start : start + BATCH] for start in starts.astype(int)]


def logits(rows: int) -> list[np.ndarray]:
    """Draw logits of 100 classes: some to fit on, and some to score."""
    drawn = 2 * np.random.default_rng(0).standard_normal((5_000 + rows, 100), np.float32)
    return np.split(drawn, [5_000])
