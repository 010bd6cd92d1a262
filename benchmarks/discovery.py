"""Measure `discover`'s time and memory on 100,000 flagged vectors.

Its peer is K-means with the true count.
"""

import json
import os
import tempfile

import numpy as np
from common import cli
from sklearn.metrics import adjusted_rand_score

ROWS, WIDTH, KNOWN, NOVEL = 100_000, 384, 40, 100


def main() -> None:
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((KNOWN + NOVEL, WIDTH), np.float32)
    shares = np.geomspace(100, 1, NOVEL)
    parts = {
        "known": np.repeat(range(KNOWN), 100),
        "novel": KNOWN + rng.choice(NOVEL, ROWS, p=shares / shares.sum()),
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, labels in parts.items():
            vectors = centres[labels] + rng.standard_normal((len(labels), WIDTH), np.float32)
            np.savez(name, embeddings=vectors, labels=labels)
        cli("train", "known.npz")
        for options in (["--method", "graph"], ["--method", "kmeans", "--clusters", str(NOVEL)]):
            output, cost = cli("discover", "novel.npz", *options)
            found = [json.loads(line)["cluster"] for line in output.splitlines()]
            clusters = [-1 if cluster is None else cluster for cluster in found]
            agreement = adjusted_rand_score(parts["novel"], clusters)
            print(options[1], cost, f"{max(clusters) + 1} clusters, ARI {agreement:.3f}")


if __name__ == "__main__":
    main()
