"""The prototype objective: cross-entropy on the cosines to one learned vector a class.

The prototypes start at the classes' means, so the first step already has a fair classifier, and
the layers move only as far as its mistakes demand. They are the columns of an ordinary head.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jnovelty.core import sampling
from jnovelty.core.rows import Embeddings
from jnovelty.encoders import bert
from jnovelty.encoders.bert import Weights

SHARPNESS = 16.0  # a logit is so many times a cosine


def at_means(embeddings: Embeddings, labels: sampling.Labels, classes: int) -> Weights:
    """Return a head whose prototypes are the directions of the classes' mean embeddings."""
    sums = np.zeros((classes, embeddings.shape[1]), np.float32)
    np.add.at(sums, labels, embeddings)
    return as_head(sums.T)


def as_head(prototypes: Float[np.ndarray, "width classes"]) -> Weights:
    """Return the linear head that gives the same logits as these prototypes."""
    width, classes = prototypes.shape
    lengths = np.linalg.norm(prototypes, axis=0, keepdims=True).clip(1e-6)
    return {
        "centre": np.zeros(width, np.float32),
        "scale": np.full(1, SHARPNESS, np.float32),
        "kernel": (prototypes / lengths).astype(np.float32),
        "bias": np.zeros(classes, np.float32),
    }


def logits(head: Weights, embeddings: Float[Any, "rows width"]) -> Float[Array, "rows classes"]:
    """Compute the logits of unit embeddings, whatever length training has given the prototypes."""
    return head["scale"][None] * (embeddings @ bert.unit(head["kernel"].T).T)
