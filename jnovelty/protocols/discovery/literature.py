"""The protocol of TEXTOIR, USNID and LOOP: few labels, many other texts, and the true count."""

from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Shaped
from scipy.optimize import linear_sum_assignment

from jnovelty.actions import discover
from jnovelty.clustering.base import Clusters, renumbered
from jnovelty.core import sampling
from jnovelty.core.metrics import share
from jnovelty.core.rows import Mask
from jnovelty.detectors.base import Examples
from jnovelty.fitting.features import features
from jnovelty.protocols.discovery.plan import Run
from jnovelty.protocols.workspace import Arrays
from jnovelty.runtime.progress import log

PLACE, FIGURES = ("method",), ("nmi", "ari", "accuracy", "known_accuracy", "novel_accuracy")
_LABELLED = 0.1  # of each known class's training rows


def figures(labels: Shaped[np.ndarray, " rows"], clusters: Clusters, novel: Mask) -> dict[str, Any]:
    """One matching of groups to classes serves all three accuracies."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    truth = np.unique(labels, return_inverse=True)[1]
    table, matched = np.zeros((truth.max() + 1, clusters.max() + 1)), np.full(truth.max() + 1, -1)
    np.add.at(table, (truth, clusters), 1)
    classes, groups = linear_sum_assignment(-table)
    matched[classes] = groups
    right = matched[truth] == clusters
    return {
        "nmi": float(normalized_mutual_info_score(truth, clusters)),
        "ari": float(adjusted_rand_score(truth, clusters)),
        "accuracy": share(right),
        "known_accuracy": share(right[~novel]),
        "novel_accuracy": share(right[novel]),
    }


def runs(run: Run) -> list[dict[str, Any]]:
    train, test = run.split("train"), np.flatnonzero(run.split("test") & run.of_a_class)
    classes, labels = np.unique(run.labels[train], return_inverse=True)
    turns = sampling.rank_in_class(labels, np.random.default_rng(run.seed).random(len(labels)))
    labelled = ~run.novel[train] & (
        turns < np.round(_LABELLED * np.bincount(labels)).clip(1)[labels]
    )
    model = cache(lambda: run.models.trained(run.known, run.seed, False, labelled))

    def placed(method: str) -> Arrays:
        """The test texts are not grouped. A kernel that is fitted to the groups places them."""
        log.info("%s, seed %d: grouping with %s", run.data.name, run.seed, method)
        parts = model()
        pool = run.models.encoded(parts, np.flatnonzero(~labelled))
        request, every = discover.Request(method, len(classes)), np.ones(len(pool), bool)
        groups = renumbered(discover.grouped(parts, pool, every, np.zeros(len(pool)), request)[0])
        kernel, pool, groups = parts.method("kernel"), pool.take(groups >= 0), groups[groups >= 0]
        seen = features(parts, kernel, pool)
        examples = Examples(seen, groups, pool.copies, pool.copies, groups.max() + 1)
        state = kernel.fit(examples, parts.config.detectors, run.seed)
        given = features(parts, kernel, run.models.encoded(parts, test))
        return {"clusters": kernel.predict(state, given).nearest}

    return [
        {"method": method}
        | figures(run.labels[test], run.cached(placed, method)["clusters"], run.novel[test])
        for method in run.plan.methods
    ]
