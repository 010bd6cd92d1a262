"""The discovery benchmark: how well the texts of classes that were not trained on are learned."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from jnovelty import clustering
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.protocols import workspace
from jnovelty.protocols.discovery import labelling, literature, pools
from jnovelty.protocols.discovery.plan import Plan, Run
from jnovelty.protocols.open_set.data import DataSet, check_names, known_classes
from jnovelty.protocols.open_set.models import Models
from jnovelty.protocols.seeds import spread

# Each has `runs`, the `PLACE` that tells them apart, and their `FIGURES`.
PROTOCOLS: dict[str, Any] = {"pools": pools, "literature": literature, "labels": labelling}


def check(sets: Sequence[DataSet], plan: Plan) -> None:
    """Refuse whatever would otherwise stop a long run halfway."""
    check_names(sets)
    for data, seed in product(sets, plan.seeds):
        known = known_classes(data, plan.ratio, seed)
        if not (set(data.train.labels) - set(known)) & set(data.test.labels):
            raise InputError(f"{data.name} has no novel test text to group. Lower --known-ratio")
        for method in plan.methods:
            clustering.check(method, 1, len(known))


def run(
    sets: Sequence[DataSet], config: Config, plan: Plan, work: workspace.Workspace
) -> dict[str, Any]:
    """Run the plan's protocol on each data set and seed, and return the results in plain values."""
    protocol = PROTOCOLS[plan.protocol]
    runs = []
    revision = None
    for data in sets:
        models = Models(data, config, work, {})
        revision = models.revision
        key = workspace.digest(data.digest, config.methods[0], config.detector_settings)
        for seed in plan.seeds:
            for figures in protocol.runs(Run(data, models, plan, seed, work, key)):
                runs.append({"data": data.name, "seed": seed} | figures)
    return {
        "benchmark": "discovery",
        **plan._asdict(),
        "config": config.model_dump(mode="json", exclude={"seed", "holdout"}),
        "encoder_revision": revision,
        "versions": workspace.versions(),
        "data": {data.name: data.described([plan.ratio], plan.seeds) for data in sets},
        "cells": spread(runs, ("data", *protocol.PLACE), protocol.FIGURES),
        "overall": spread(runs, protocol.PLACE, protocol.FIGURES),
        "runs": runs,
    }
