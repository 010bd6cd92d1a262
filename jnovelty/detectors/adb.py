"""ADB (Zhang, Xu and Lin, 2021): a ball for each class. Novelty is how far outside the nearest.

ODIST (Shu et al., 2021) adds a class of shifted texts, and tests every known class's ball.
"""

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent, network
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import distances_to, squared_distances
from jnovelty.detectors.interface import ClassOutputs, Novelty, State
from jnovelty.training.head import standardised

_HIDDEN = 768  # units of the layer in which the balls lie
_DROPOUT = 0.1  # the share of those units that a step drops


class Adb(descent.PoolDetector):
    """A class's output is minus the squared distance to its centroid."""

    published = True
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        pool = descent.pool(examples)
        rng = descent.generator(key)
        if examples.shifted is not None and len(examples.shifted):
            pool = _with_extra_class(pool, examples.shifted)
        params = network.trained(_loss, pool, rng, _HIDDEN, _DROPOUT)
        hidden_layer = {"up": params["up"], "shift": params["shift"]}
        return pool.state | hidden_layer | _balls(params, pool, rng)

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        return -squared_distances(_hidden(state, features), state["centroids"])

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return how far each row lies outside the nearest class's ball."""
        nearest = self.nearest(state, features, outputs)
        distances = distances_to(_hidden(state, features), state["centroids"], nearest[:, None])
        return distances[:, 0] - state["radii"][nearest]


class Odist(Adb):
    """A class's output is minus the distance to its centroid. The shifted texts have none."""

    needs = ("embeddings", "texts", "shifted")

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        to_known, _ = _centroid_distances(state, features)
        return -to_known

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return the greater of the distance outside every known ball and the extra class's lead.

        The authors' slides also accept a text in the extra class's ball, which here holds many
        novel ones.
        """
        to_known, to_shifted = _centroid_distances(state, features)
        known_radii = state["radii"][None, : to_known.shape[1]]
        outside = jnp.min(to_known - known_radii, axis=1)
        lead = jnp.min(to_known, axis=1) - jnp.min(to_shifted, axis=1, initial=jnp.inf)
        return jnp.maximum(outside, lead)


def _loss(params: State, batch: network.Batch) -> Float[Array, ""]:
    logits = network.training_logits(params, batch)
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()


def _with_extra_class(
    pool: descent.Pool, shifted: Float[np.ndarray, "others width"]
) -> descent.Pool:
    """Add the shifted texts to the pool, as its last class."""
    points = np.concatenate([pool.points, standardised(pool.state, shifted)])
    return pool._replace(points=points, sizes=np.append(pool.sizes, len(shifted)))


def _balls(params: State, pool: descent.Pool, rng: np.random.Generator) -> State:
    """Return each class's centroid and radius in the hidden layer.

    The boundary loss, the mean of |distance - radius|, is least at the median. As in the authors'
    code, dropout stays on: clean distances would reject half of the known texts.
    """
    centroids = []
    radii = []
    for class_points in np.split(pool.points, pool.starts[1:]):
        hidden = network.all_hidden(params, class_points)
        centroid = hidden.mean(axis=0)
        noisy = hidden * descent.dropout_factors(rng, _DROPOUT, *hidden.shape)
        centroids.append(centroid)
        radii.append(np.median(np.linalg.norm(noisy - centroid, axis=1)))
    return {"centroids": np.array(centroids), "radii": np.array(radii)}


def _hidden(state: State, features: Features) -> Float[Array, "rows hidden"]:
    return network.hidden(state, standardised(state, features.embeddings))


def _centroid_distances(
    state: State, features: Features
) -> tuple[Float[Array, "rows classes"], Float[Array, "rows extra"]]:
    """Return the distances to the known classes' centroids, and to the extra class's if any."""
    centre = state["centroids"].mean(axis=0)[None]
    squares = squared_distances(_hidden(state, features) - centre, state["centroids"] - centre)
    to_known, to_shifted = jnp.split(jnp.sqrt(squares), [len(state["classes"])], axis=1)
    return to_known, to_shifted
