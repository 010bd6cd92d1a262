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
    ratio: float
    seeds: Sequence[int]
    methods: Sequence[str]
    pools: Sequence[str]
    protocol: str
    labels: Sequence[int]


@dataclass(frozen=True)
class Run:
    """Rows are counted through all the splits."""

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
        """A label that the training split lacks, as CLINC150's `oos`, is no class."""
        return among(self.labels, self.data.train.labels)

    @cached_property
    def novel(self) -> Mask:
        return self.of_a_class & ~among(self.labels, self.known)

    def split(self, name: str) -> Mask:
        splits = self.data.splits
        return np.repeat([own == name for own in splits], [len(r.labels) for r in splits.values()])

    def cached(self, compute: Callable[..., Arrays], *arguments: Any) -> Arrays:
        settings = self.key, self.plan.protocol, self.plan.ratio, self.seed, *arguments
        name = f"{compute.__name__.strip('_')}-{workspace.digest(*settings)}"
        return self.work.cached(name, partial(compute, *arguments))
