"""What the discovery benchmark is asked for, and what one seed of it works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped

from jnovelty.core.inputs import among
from jnovelty.core.rows import Mask
from jnovelty.protocols import workspace
from jnovelty.protocols.open_set.data import DataSet, known_classes
from jnovelty.protocols.open_set.models import Models
from jnovelty.protocols.workspace import Arrays


class Plan(NamedTuple):
    """What the benchmark is asked to run."""

    ratio: float
    seeds: Sequence[int]
    methods: Sequence[str]
    pools: Sequence[str]
    protocol: str
    labels: Sequence[int]


@dataclass(frozen=True)
class Run:
    """One data set under one seed. Its rows are numbered through all the splits."""

    data: DataSet
    models: Models
    plan: Plan
    seed: int
    work: workspace.Workspace
    key: str

    @cached_property
    def known(self) -> list[str]:
        return known_classes(self.data, self.plan.ratio, self.seed)

    @cached_property
    def labels(self) -> Shaped[np.ndarray, " rows"]:
        return np.concatenate([rows.labels for rows in self.data.splits.values()])

    @cached_property
    def of_a_class(self) -> Mask:
        """Which rows have a class. A label that the training split lacks, as `oos`, is none."""
        return among(self.labels, self.data.train.labels)

    @cached_property
    def novel(self) -> Mask:
        return self.of_a_class & ~among(self.labels, self.known)

    def split(self, name: str) -> Mask:
        """Tell which rows are of the split with this name."""
        splits = self.data.splits
        sizes = [len(rows.labels) for rows in splits.values()]
        return np.repeat([split == name for split in splits], sizes)

    def cached(self, compute: Callable[..., Arrays], *arguments: Any) -> Arrays:
        """Call a function with these arguments, unless the workspace has its result."""
        settings = self.key, self.plan.protocol, self.plan.ratio, self.seed, *arguments
        name = f"{compute.__name__.strip('_')}-{workspace.digest(*settings)}"
        return self.work.cached(name, partial(compute, *arguments))
