"""Grouping pools of novel texts with no count given, beside K-means with the true one."""

from functools import cache, partial
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy.optimize import linear_sum_assignment

from jnovelty.actions import discover
from jnovelty.clustering.base import Clusters
from jnovelty.core import sampling
from jnovelty.inference import p_values, rules
from jnovelty.protocols.discovery.plan import Run
from jnovelty.protocols.workspace import Arrays
from jnovelty.runtime.progress import log

PLACE = ("pool", "method")
FIGURES = ("classes", "clusters", "nmi", "ari", "accuracy", "stragglers", "largest", "small_found")
_BIGGEST, _SMALLEST = 300, 5
_KNOWN_SHARE = 0.2
SMALL = 15  # texts in a class


def figures(
    labels: Shaped[np.ndarray, " rows"], clusters: Clusters, novel: Bool[np.ndarray, " rows"]
) -> dict[str, float | None]:
    """The stragglers count as one cluster, except in the count and the last two figures."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    if not novel.any():
        return dict.fromkeys(FIGURES)
    truth = np.unique(labels, return_inverse=True)[1]
    table = np.zeros((truth.max() + 1, clusters.max() + 2))
    np.add.at(table, (truth, clusters + 1), 1)
    grouped, sizes = table[np.unique(truth[novel]), 1:], table[np.unique(truth[novel])].sum(axis=1)
    best_f1 = (2 * grouped / (sizes[:, None] + table[:, 1:].sum(axis=0))).max(axis=1, initial=0)
    small = sizes <= SMALL
    return {
        "classes": len(sizes),
        "clusters": int(clusters.max() + 1),
        "nmi": float(normalized_mutual_info_score(truth, clusters)),
        "ari": float(adjusted_rand_score(truth, clusters)),
        "accuracy": float(table[linear_sum_assignment(-table)].sum() / len(truth)),
        "stragglers": float(np.mean(clusters < 0)),
        "largest": float(grouped[sizes.argmax()].max(initial=0) / sizes.max()),
        "small_found": float(np.mean(best_f1[small] >= 0.5)) if small.any() else None,
    }


def long_tail(
    labels: Shaped[np.ndarray, " rows"],
    novel: Bool[np.ndarray, " rows"],
    spare: Bool[np.ndarray, " rows"],
    seed: int,
) -> Int[np.ndarray, " pool"]:
    """Novel classes whose sizes fall geometrically, as far as they have rows, and `spare` rows."""
    rng, rows = np.random.default_rng(seed), np.flatnonzero(novel)
    names, classes = np.unique(labels[rows], return_inverse=True)
    sizes = rng.permutation(np.geomspace(_BIGGEST, _SMALLEST, len(names)).round())
    rows = rows[sampling.rank_in_class(classes, rng.random(len(rows))) < sizes[classes]]
    count = round(len(rows) * _KNOWN_SHARE / (1 - _KNOWN_SHARE))
    return np.append(rows, rng.permutation(np.flatnonzero(spare))[:count])


def runs(run: Run) -> list[dict[str, Any]]:
    labels, novel, in_test = run.labels, run.novel, run.split("test")
    pools = {
        "novel": np.flatnonzero(novel & in_test),
        "flagged": np.flatnonzero(run.of_a_class & in_test),
        "long-tail": long_tail(labels, novel, run.of_a_class & ~novel & in_test, run.seed),
    }
    model = cache(partial(run.models.trained, run.known, run.seed))

    @cache
    def flags() -> tuple[Bool[np.ndarray, " test"], Float[np.ndarray, " test"]]:
        found = run.models.answers(model(), model().config.methods[0])
        known, rows = found["calibration"], run.of_a_class[in_test]
        scores, nearest = found["score"][rows], np.unique(found["nearest"], return_inverse=True)[1]
        rule = rules.usable(rules.Rule(), len(known))
        flagged = rules.flags(rule, scores, known, found["blank"][rows])
        return flagged, p_values.false_alarm_chances(scores, known, nearest[rows], flagged)

    def grouped(pool: str, method: str) -> Arrays:
        log.info(
            "%s, seed %d: grouping the %s texts with %s", run.data.name, run.seed, pool, method
        )
        rows = pools[pool]
        flagged, doubts = (
            flags() if pool == "flagged" else (np.ones(len(rows), bool), np.zeros(len(rows)))
        )
        count = max(len(set(labels[rows[flagged & novel[rows]]])), 1)
        request = discover.Request(method, count if method == "kmeans" else None)
        given = run.models.encoded(model(), rows)
        clusters, _ = discover.grouped(model(), given, flagged, doubts, request)
        return {"rows": rows[flagged], "clusters": clusters[flagged]}

    results = []
    for pool, method in product(run.plan.pools, run.plan.methods):
        rows, clusters = itemgetter("rows", "clusters")(run.cached(grouped, pool, method))
        results.append(
            {"pool": pool, "method": method} | figures(labels[rows], clusters, novel[rows])
        )
    return results
