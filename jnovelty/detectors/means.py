"""Distance to the nearest class mean of the embeddings, plain or Mahalanobis (Lee et al., 2018)."""

import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import distances_to, dot, squared_distances, whitener
from jnovelty.detectors.interface import ClassOutputs, Novelty, OutputDetector, State


class NearestMean(OutputDetector):
    """A class's output is minus the squared distance to its mean."""

    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        embeddings = examples.features.embeddings
        sums = np.zeros((examples.classes, embeddings.shape[1]))
        np.add.at(sums, examples.labels, embeddings)
        means = sums / np.bincount(examples.labels)[:, None]
        centre = means.mean(axis=0)
        return {"centre": centre, "means": means - centre}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        return -squared_distances(self._coordinates(state, features), state["means"])

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return the distance to the nearest mean."""
        nearest = self.nearest(state, features, outputs)
        x = self._coordinates(state, features)
        return distances_to(x, state["means"], nearest[:, None])[:, 0]

    def _coordinates(self, state: State, features: Features) -> Float[Array, "rows width"]:
        """Return the embeddings in the coordinates of the state's means."""
        return features.embeddings - state["centre"][None]


class MahalanobisMean(NearestMean):
    """The same, in coordinates that whiten the spread within the classes."""

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        state = super().fit(examples, config, key)
        means = state["means"]
        residuals = examples.features.embeddings - (means + state["centre"])[examples.labels]
        # Below float32's resolution the spread within classes is only rounding.
        residuals[np.abs(residuals) < 1e-7 * np.abs(means).max()] = 0
        whitening = whitener(residuals, config.shrinkage)
        return state | {"means": means @ whitening, "whitener": whitening}

    def _coordinates(self, state: State, features: Features) -> Float[Array, "rows width"]:
        return dot(super()._coordinates(state, features), state["whitener"])
