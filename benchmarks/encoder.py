"""Encoding BANKING77's test texts, beside sentence-transformers: python benchmarks/encoder.py"""

import json
import statistics
import time

import numpy as np
from common import banking77
from sentence_transformers import SentenceTransformer

from jnovelty.config import load_config
from jnovelty.encoders.encoder import embed, tokenize
from jnovelty.encoders.pretrained import load_encoder

ROUNDS = 5


def main() -> None:
    texts, config = banking77("test").inputs.tolist(), load_config()
    encoder = load_encoder(config.encoder, config.max_tokens, config.pooling)
    peer = SentenceTransformer(config.encoder, device="cpu")
    runners = {
        "jnovelty": lambda: embed(encoder, tokenize(encoder, texts).ids),
        "peer, batch 32": lambda: peer.encode(texts, batch_size=32),
        "peer, batch 128": lambda: peer.encode(texts, batch_size=128),
    }
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    outputs = {}
    for _ in range(1 + ROUNDS):  # interleaved; the first round compiles and warms up
        for name, run in runners.items():
            start = time.perf_counter()
            outputs[name] = run()
            seconds[name].append(round(time.perf_counter() - start, 2))
    for output in outputs.values():
        np.testing.assert_allclose(output, outputs["jnovelty"], atol=1e-5)

    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    ours, *peers = medians.values()
    report = {"texts": len(texts), "seconds": seconds, "median_after_first": medians}
    print(json.dumps(report | {"speed_over_best_peer": round(min(peers) / ours, 2)}, indent=2))


if __name__ == "__main__":
    main()
