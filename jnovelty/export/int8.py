"""Dense layers in 8 bits.

Every scale is fixed at export, so a text's answer cannot depend on its batch. A few channels of
a transformer are far larger than the rest, so those are scaled down first, as in SmoothQuant.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.export import encoder as layers
from jnovelty.export.graph import FLOAT, RUNTIME, Graph, Value

Range: TypeAlias = Float[np.ndarray, "2 inputs"]  # the least and greatest input

# Without VNNI, a processor adds two products in 16 bits. 2 * 255 * 64 still fits.
MOST_WEIGHT = 64
_USUAL = 0.9  # the share of the channels that are left alone
_SMOOTHING = 0.85  # how much of another's excess moves into the weights
_HEADROOM = 1.1
_SAMPLE_TOKENS = 16_384


def quantized(encoder: TextEncoder, rows: Sequence[np.ndarray]) -> layers.Dense:
    """With scales that suit the token ids of these rows."""
    return partial(_dense, _ranges(encoder, _sample(encoder, rows)))


def _sample(encoder: TextEncoder, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Novel texts have other words and lengths, so runs of random tokens join the rows."""
    rng = np.random.default_rng(0)
    own = [rows[at] for at in rng.permutation(len(rows))]
    own = own[: np.searchsorted(np.cumsum(list(map(len, own))), _SAMPLE_TOKENS) + 1]
    lengths = np.geomspace(1, encoder.max_tokens - 2, 64).astype(int)
    drawn = (rng.integers(encoder.shape.vocabulary, size=length) for length in lengths)
    return own + [np.concatenate([own[0][:1], ids, own[0][-1:]]) for ids in drawn]


def _ranges(encoder: TextEncoder, sample: Sequence[np.ndarray]) -> dict[str, Range]:
    """Measure the least and greatest input of each dense layer on the sample."""
    watched = {}

    def watching(op: Graph, x: Value, weights: Weights, name: str) -> Value:
        ends = op("Concat", op("ReduceMin", x, [0]), op("ReduceMax", x, [0]), axis=0)
        watched[name] = ends, FLOAT, [2, len(weights["kernel"])]
        return layers.dense(op, x, weights, name)

    graph = Graph()
    layers.embedding(graph, encoder, watching)
    with graph.running(watched) as session:
        batches = [found for _, found in session.batches(sample, list(watched))]
    ranges = {}
    for at, name in enumerate(watched):
        ends = np.concatenate([batch[at] for batch in batches])
        ranges[name] = np.stack([ends.min(axis=0), ends.max(axis=0)])
    return ranges


def _dense(ranges: Mapping[str, Range], op: Graph, x: Value, weights: Weights, name: str) -> Value:
    kernel, sizes = np.asarray(weights["kernel"]), np.abs(ranges[name]).max(axis=0) + 1e-6
    divisors = np.maximum(sizes, np.quantile(sizes, _USUAL)) ** _SMOOTHING
    ends, kernel = _HEADROOM * ranges[name] / divisors, kernel * divisors[:, None]
    low, high = ends.min(initial=0), ends.max(initial=1e-6)
    step, steps = (high - low) / 255, np.abs(kernel).max(axis=0, initial=1e-12) / MOST_WEIGHT
    zero, whole = np.uint8(round(-low / step)), np.rint(kernel / steps).astype(np.int8)
    x = op("QuantizeLinear", op("Mul", x, 1 / divisors), step, zero)
    scales = step, steps, zero, np.int8(0)
    return op("MatMulIntegerToFloat", x, whole, *scales, weights["bias"], domain=RUNTIME)
