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

PLACE = ("method",)
FIGURES = ("nmi", "ari", "accuracy", "known_accuracy", "novel_accuracy")
_LABELLED = 0.1  # of each known class's training rows


def figures(labels: Shaped[np.ndarray, " rows"], clusters: Clusters, novel: Mask) -> dict[str, Any]:
    """Measure the groups against the classes. One matching serves all three accuracies."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    truth = np.unique(labels, return_inverse=True)[1]
    contingency = np.zeros((truth.max() + 1, clusters.max() + 1))
    np.add.at(contingency, (truth, clusters), 1)
    classes, groups = linear_sum_assignment(-contingency)
    matched = np.full(truth.max() + 1, -1)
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
    """Group the unlabelled training texts with each method, and return the test texts' figures."""
    train = run.split("train")
    test = np.flatnonzero(run.split("test") & run.of_a_class)
    classes, targets = np.unique(run.labels[train], return_inverse=True)
    turns = sampling.rank_in_class(targets, np.random.default_rng(run.seed).random(len(targets)))
    quotas = np.round(_LABELLED * np.bincount(targets)).clip(1)
    labelled = ~run.novel[train] & (turns < quotas[targets])
    # It is trained on first use, since the workspace may have every result already.
    trained = cache(lambda: run.models.trained(run.known, run.seed, False, labelled))

    def placed(method: str) -> Arrays:
        """Return the test texts' groups. A kernel that is fitted to the groups places them."""
        log.info("%s, seed %d: grouping with %s", run.data.name, run.seed, method)
        model = trained()
        pool = run.models.encoded(model, np.flatnonzero(~labelled))
        request = discover.Request(method, len(classes))
        everything, no_doubts = np.ones(len(pool), bool), np.zeros(len(pool))
        groups = renumbered(discover.grouped(model, pool, everything, no_doubts, request)[0])
        pool, groups = pool.take(groups >= 0), groups[groups >= 0]

        kernel = model.method("kernel")
        examples = Examples(
            features(model, kernel, pool), groups, pool.copies, pool.copies, groups.max() + 1
        )
        state = kernel.fit(examples, model.config.detectors, run.seed)
        given = features(model, kernel, run.models.encoded(model, test))
        return {"clusters": kernel.predict(state, given).nearest}

    results = []
    for method in run.plan.methods:
        clusters = run.cached(placed, method)["clusters"]
        results.append({"method": method} | figures(run.labels[test], clusters, run.novel[test]))
    return results
