"""Measure a start from no model: `ask --new`, true answers, and then `train --traffic`.

The pool is a set's training split with its labels hidden. Accuracy is closed-set, and false alarms
are on the known texts, at a rate of 0.10. CLINC150's `oos` texts are in no pool, and serve as the
novel ones. DSTC11 has no splits, so a quarter of it is the test. The settings were chosen on the
other two, with `--split dev`. Embeddings are kept in the user's cache, so each is computed once.

    python benchmarks/start.py [banking77] [clinc150] [dstc11] [--split dev] [--ways ask page]
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from common import table

from jnovelty.actions import ask, calibrate, start, traffic, train
from jnovelty.actions.adviser import first_adviser
from jnovelty.actions.recipe import Recipe
from jnovelty.core import notices
from jnovelty.core.config import Config, load_config
from jnovelty.core.inputs import Inputs, Labelled, text_ids
from jnovelty.core.kept import nothing_kept
from jnovelty.core.rows import Encoded
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.inference.rules import Rule
from jnovelty.runtime import files, user_cache
from jnovelty.store.shared import weights_digest

LABELS = {"banking77": (154, 231), "clinc150": (300,), "dstc11": (50,)}
WAYS = ("ask", "page", "random")
RANDOM_DRAWS = 3
AUDIT = 150
NOVEL = "oos"


@contextmanager
def remembering(config: Config, name: str, texts: Inputs) -> Iterator[Encoder]:
    """Give an encoder that looks up what it embedded for this set in any earlier run."""
    plain = kinds.new_encoder(config, texts)
    path = user_cache.root() / "benchmarks" / f"{name}-{weights_digest(plain.pretrained)}.npz"
    kept = files.read_sealed(path) or {"keys": np.empty(0, np.uint64), "vectors": ()}
    encoder = plain.knowing(kept["keys"], kept["vectors"])
    vars(encoder)["parts"] = encoder.known  # both go by a hash of the tokens
    try:
        yield encoder
    finally:
        path.parent.mkdir(parents=True, exist_ok=True)
        keys, vectors = np.array(list(encoder.known), np.uint64), list(encoder.known.values())
        files.write_sealed(path, {"keys": keys, "vectors": np.array(vectors)})


def pool_and_test(name: str, split: str) -> tuple[Labelled, Labelled]:
    if name == "dstc11":
        rows = table("dstc11/insurance.jsonl")
        is_test = text_ids(rows.inputs) % 4 == 0
        return rows.take(~is_test), rows.take(is_test)
    pool = table(f"{name}/train.tsv")
    return pool.take(pool.labels != NOVEL), table(f"{name}/{split}.tsv")


def encode(begun: start.Start, texts: Inputs) -> Encoded:
    return begun.encoder.encode(texts)


def asked_on_page(config: Config, encoder: Encoder, pool: Labelled, count: int) -> np.ndarray:
    """Answer the page's questions one by one, each chosen after the answer before it."""
    rows = start.sample_rows(pool.inputs)
    begun = start.begin(config, pool.inputs[rows], encoder)
    adviser = first_adviser(begun, encode(begun, pool.inputs[rows]))
    answers: dict[int, str] = {}
    while len(answers) < count:
        [row] = adviser.advice(answers).rows.tolist()
        answers[row] = pool.labels[rows[row]]
    return rows[list(answers)]


def draws(
    way: str, config: Config, encoder: Encoder, pool: Labelled, count: int
) -> list[np.ndarray]:
    """Choose the rows to label: once, or at random several times."""
    if way == "ask":
        return [ask.ask_first(config, pool.inputs, count, False, encode, encoder).rows]
    if way == "page":
        return [asked_on_page(config, encoder, pool, count)]
    everything = np.ones(len(pool.labels), bool)
    return [ask.shuffled(everything, seed)[:count] for seed in range(RANDOM_DRAWS)]


def figures(model: ModelState, test: Labelled) -> tuple[float, float, float]:
    """Return the accuracy, the false alarms, and the share of the novel texts that are flagged."""
    found = scorer_of(model).detect(test.inputs, Rule(0.1), None)
    is_known = test.labels != NOVEL
    caught = np.nan if is_known.all() else found.novel[~is_known].mean()
    return (found.nearest == test.labels)[is_known].mean(), found.novel[is_known].mean(), caught


def measure(
    config: Config, encoder: Encoder, pool: Labelled, rows: np.ndarray, test: Labelled, audit: bool
) -> list[float]:
    """Train on these rows' labels and on the pool, and give the figures of one line."""
    alone = train.train(Recipe(config, pool.take(rows)), encoder=encoder)
    unlabelled = traffic.Traffic(pool.inputs, "the pool", nothing_kept(len(pool.labels)))
    model = traffic.learn(alone, unlabelled)
    audited = np.nan, np.nan
    if audit:
        drawn = ask.at_random(model, pool.inputs, AUDIT).rows
        audited = figures(calibrate.calibrate(model, pool.take(drawn)), test)[1:]
    return [len(model.classes), figures(alone, test)[0], *figures(model, test), *audited]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*", default=list(LABELS))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    config = load_config()
    print(
        "| set | labels | chosen by | classes | accuracy, no traffic | accuracy | false alarms "
        "| novel caught | false alarms, audited | novel caught, audited |"
    )
    print("|---" * 10 + "|")
    for name in arguments.sets:
        pool, test = pool_and_test(name, arguments.split)
        with remembering(config, name, pool.inputs) as encoder, notices.muted():
            for count in LABELS[name]:
                for way in arguments.ways:
                    lines = [
                        measure(config, encoder, pool, rows, test, audit=way == "ask")
                        for rows in draws(way, config, encoder, pool, count)
                    ]
                    classes, *shares = np.mean(lines, axis=0)
                    cells = ["" if np.isnan(share) else f"{100 * share:.1f}" for share in shares]
                    line = [name, str(count), way, f"{classes:.0f}", *cells]
                    print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    main()
