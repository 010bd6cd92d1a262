"""Mean distance to the nearest examples, which also vote on the class."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Prediction
from jnovelty.detectors.blocks import padded
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import FAR, closest
from jnovelty.detectors.interface import BaseDetector, KeepsPoints, State


class NearestNeighbours(BaseDetector, KeepsPoints):
    """It weighs only the classes of a row's neighbours, so it has no output for every class."""

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        embeddings = examples.features.embeddings
        count = min(config.neighbours, len(examples.labels))
        state: State = {
            "centre": embeddings.mean(axis=0, dtype=np.float64).astype(np.float32),
            "labels": padded(examples.labels, 0),
            "shares": np.full(count, 1 / count),  # its length is k, which jit must know
        }
        state["points"] = self.points(state, embeddings)
        if examples.rows is not None:
            state["row_numbers"] = padded(examples.rows.astype(np.int32), -1)
        return state

    def points(
        self, state: State, embeddings: Float[np.ndarray, "points width"]
    ) -> Float[np.ndarray, "padded width"]:
        return padded(embeddings - np.asarray(state["centre"]), FAR)

    def predict(self, state: State, features: Features) -> Prediction:
        x = features.embeddings - state["centre"][None]
        shares = state["shares"]
        distances, neighbours = closest(x, state["points"], len(shares))
        mean_distances = jnp.sum(distances * shares[None], axis=1)
        return Prediction(mean_distances, _vote(state["labels"][neighbours], distances))


def _vote(
    labels: Int[Array, "rows neighbours"], distances: Float[Array, "rows neighbours"]
) -> Int[Array, " rows"]:
    """Return the label that wins among each row's neighbours.

    Votes count by nearness, so that no tie is settled by the order of the classes.
    """
    nearness = 1 / jnp.maximum(distances, 1e-30)
    agree = labels[:, :, None] == labels[:, None, :]
    votes = jnp.sum(agree * nearness[:, None, :], axis=2)  # for each neighbour's label
    winners = jnp.argmax(votes, axis=1)
    return jnp.take_along_axis(labels, winners[:, None], axis=1)[:, 0]
