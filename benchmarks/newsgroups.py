"""20 Newsgroups by DOC's protocol: python benchmarks/newsgroups.py cnn|default|recipes [RATIO]

The posts are split at random, and seeds 0 to 4 draw the known classes (a quarter, unless RATIO
says otherwise). The first two parts keep their work in newsgroups-results, and go on after a stop.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from common import cli, table

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.protocols.open_set import data
from jnovelty.tables.source import Source
from jnovelty.tables.writing import write_table

SEEDS, FOLDER = range(5), Path("newsgroups-results")
POSTS, CONFIG, TOKENS = FOLDER / "posts.jsonl", FOLDER / "cnn.yaml", 3_000
METHODS = "doc", "doc-half", "openmax", "cbssvm"
OPTIONS = {"cnn": [f"--config={CONFIG}", *(f"--method={name}" for name in METHODS)], "default": []}


def independent(posts: data.DataSet, known: list[str]) -> Iterator[tuple[str, float]]:
    """Measure the published recipes, on the tokens and starting word vectors of our CNN."""
    import recipes

    encoder = load_encoder("sentence-transformers/all-MiniLM-L6-v2", None, None, None)
    [words] = jax.tree.leaves(encoder.pretrained["embeddings"]["words"])
    encoder.tokenizer.enable_truncation(TOKENS)
    splits = posts.train.of_classes(known), posts.validation.of_classes(known), posts.test
    train, validation, test = (
        recipes.Tokens(
            [np.array(text.ids) for text in encoder.tokenizer.encode_batch(list(rows.inputs))],
            np.array([known.index(y) if y in known else -1 for y in rows.labels]),
        )
        for rows in splits
    )
    found = recipes.doc(np.asarray(words), train, validation, test)
    found["cbssvm"] = recipes.cbssvm(splits[0].inputs, train.labels, posts.test.inputs)
    names = np.array([*known, None])
    for method, predicted in found.items():
        figures = jnovelty.open_set_metrics(names[test.labels], names[predicted])
        yield f"{method}, macro-F1", figures["macro_f1"]
        yield f"{method}, false alarms", figures["false_alarm_rate"]


def main(part: str, ratio: str = "0.25") -> None:
    FOLDER.mkdir(exist_ok=True)
    # On a CPU that has bfloat16, that takes about half of the convolutions' time.
    config = load_config("cnn", max_tokens=TOKENS, precision="bfloat16")
    CONFIG.write_text(config.model_dump_json())
    splits = [table(f"20newsgroups/{name}.jsonl.gz") for name in ("train", "test")]
    rows = ({"text": t, "label": y} for split in splits for t, y in zip(*split[:2], strict=True))
    write_table(POSTS, {"text": None, "label": None}, rows)
    if part in OPTIONS:
        draws = "--known-ratio", ratio, *(f"--seed={seed}" for seed in SEEDS)
        output = "--output", str(FOLDER / part)
        print(cli("benchmark", "open-set", str(POSTS), *draws, *output, *OPTIONS[part])[0])
        return
    posts, runs = data.read(Source(str(POSTS))), []
    for seed in SEEDS:
        runs.append(dict(independent(posts, data.known_classes(posts, float(ratio), seed))))
        print(f"seed {seed}: {runs[-1]}", flush=True)
    for figure in runs[0]:
        percents = [100 * run[figure] for run in runs]
        print(f"{figure}: {np.mean(percents):.1f} ± {np.std(percents, ddof=1):.1f}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in (*OPTIONS, "recipes"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
