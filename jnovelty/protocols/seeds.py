"""A benchmark's figures, summed up over its seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit


def spread(
    runs: Sequence[dict[str, Any]], fields: Sequence[str], figures: Sequence[str]
) -> list[dict[str, Any]]:
    """Sum up each group of runs that agree in `fields`.

    A figure is first averaged within each seed. Its mean and spread are those over the seeds.
    """
    groups: dict[Any, dict[int, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        key = tuple(run[field] for field in fields)
        groups[key][run["seed"]].append(run)

    summaries = []
    for key, runs_by_seed in groups.items():
        summary = dict(zip(fields, key, strict=True))
        for figure in figures:
            summary[figure] = _mean_and_spread(_seed_means(runs_by_seed.values(), figure))
        summaries.append(summary)
    return summaries


def _seed_means(runs_of_seeds: Iterable[list[dict[str, Any]]], figure: str) -> list[float]:
    """Return a figure's mean in each seed. Undefined figures are left out."""
    means = []
    for runs in runs_of_seeds:
        values = [run[figure] for run in runs if run[figure] is not None]
        if values:
            means.append(np.mean(values))
    return means


def _mean_and_spread(means: Sequence[float]) -> dict[str, float | None]:
    """Return the mean, the standard deviation, and half the width of the mean's 95% interval."""
    count = len(means)
    if count < 2:
        return {"mean": float(means[0]) if means else None, "sd": None, "interval": None}
    deviation = float(np.std(means, ddof=1))
    t_quantile = stdtrit(count - 1, 0.975)
    interval = float(t_quantile * deviation / count**0.5)
    return {"mean": float(np.mean(means)), "sd": deviation, "interval": interval}
