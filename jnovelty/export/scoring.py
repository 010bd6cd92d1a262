"""The detectors that can be exported, from an embedding to a class, a score and a p-value."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.detectors import base, kernel
from jnovelty.detectors.base import State
from jnovelty.export import layout
from jnovelty.export.encoder import Encoded, inner_tokens
from jnovelty.export.graph import FLOAT, IDS, INT64, Graph, Value
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.text.character_ngrams import NgramWeights

# Each class's output, and the novelty.
_Scoring: TypeAlias = Callable[[Graph, Encoded, ModelState, State], tuple[Value, Value]]


def _sum(op: Graph, x: Value, axis: int = 1) -> Value:
    return op("ReduceSum", x, [axis], keepdims=0)


def _kernel(op: Graph, texts: Encoded, model: ModelState, state: State) -> tuple[Value, Value]:
    """Add the kernel detector, without the far points that only pad its state."""
    real = state["points"][:, 0] < base.FAR / 2
    points = state["points"][real]
    x = op("Mul", op("Sub", texts.embedding, state["centre"]), state["scale"])
    # One product gives minus the squared distances, since x gains its squared length and a 1.
    x = op("Pad", op("Concat", x, op("ReduceSumSquare", x, [1]), axis=1), [0, 0, 0, 1], 1.0)
    factors = np.vstack([2 * points.T, np.full(len(points), -1.0), -np.sum(points**2, axis=1)])
    near = op("Exp", op("MatMul", x, factors))
    outputs = op("MatMul", near, state["weights"][real])
    if "terms" in state:
        vocabulary = model.encoder.exportable().vocabulary
        outputs = op("Add", outputs, _of_tokens(op, state, vocabulary))
    if texts.token_maxima:
        outputs = op("Add", outputs, op("MatMul", texts.token_maxima, state["maxima_weights"]))
    if NgramWeights.from_arrays(state):  # the graph sees only tokens, so it is given this part
        outputs = op("Add", outputs, op.input(layout.NGRAM_OUTPUTS, len(model.classes)))
    novelty = op("Sub", 1.0, op("ReduceMax", outputs, [1], keepdims=0))
    if "rejects" in state:
        novelty = op("Add", novelty, op("Mul", op("Sub", 1.0, _sum(op, outputs)), kernel.LACK))
    return outputs, novelty


def _of_tokens(op: Graph, state: State, vocabulary: int) -> Value:
    """Add the TF-IDF of a text's set of tokens, the two at its ends aside, times their weights."""
    terms = state["terms"]
    idf = np.full(vocabulary, state["idf"].max(initial=1))
    idf[terms] = state["idf"]
    # A token that is no term gets the last slot, whose weights are zero.
    slots = np.full(vocabulary, len(terms), np.int32)
    slots[terms] = np.arange(len(terms))
    padded_weights = np.pad(state["token_weights"], ((0, 1), (0, 0)))

    inner = inner_tokens(op)

    # The copies of a token share its IDF, so that it counts once.
    same = op("Cast", op("Equal", op("Unsqueeze", IDS, [1]), op("Unsqueeze", IDS, [2])), to=FLOAT)
    counts = _sum(op, op("Mul", same, op("Unsqueeze", inner, [1])), 2)
    rarity = op("Gather", idf, IDS)
    shares = op("Div", op("Mul", rarity, inner), op("Max", counts, 1.0))
    length = op("Sqrt", op("Add", op("ReduceSum", op("Mul", shares, rarity), [1]), 1e-24))

    weights = op("Gather", padded_weights, op("Gather", slots, IDS))
    weighted_sum = op("Squeeze", op("MatMul", op("Unsqueeze", shares, [1]), weights), [1])
    return op("Div", weighted_sum, length)


def _probabilities(op: Graph, texts: Encoded, model: ModelState) -> Value:
    """Add the head, and return its probability for each class."""
    head = model.head.weights
    x = op("Mul", op("Sub", texts.embedding, head["centre"]), head["scale"])
    return op("Softmax", op("Gemm", x, head["kernel"], head["bias"]))


def _maxprob(op: Graph, texts: Encoded, model: ModelState, state: State) -> tuple[Value, Value]:
    """Add the detector whose novelty is one minus the greatest probability."""
    p = _probabilities(op, texts, model)
    # Summing the others keeps the digits that 1 - max would round away.
    best = op("Equal", op("ArgMax", p, axis=1), np.arange(len(model.classes)))
    return p, _sum(op, op("Where", best, 0.0, p))


def _compmean(op: Graph, texts: Encoded, model: ModelState, state: State) -> tuple[Value, Value]:
    """Add the detector whose novelty is the mean of all probabilities but the greatest."""
    p, rest = _maxprob(op, texts, model, state)
    return p, op("Div", rest, len(model.classes) - 1.0)


def _distance(op: Graph, texts: Encoded, model: ModelState, state: State) -> tuple[Value, Value]:
    """Add the detector whose novelty is minus the probabilities' distance from their mean."""
    p = _probabilities(op, texts, model)
    offsets = op("Sub", p, state["mean"])
    if "whitener" in state:
        offsets = op("MatMul", offsets, state["whitener"])
    return p, op("Neg", op("ReduceL2", offsets, [1], keepdims=0))


METHODS: dict[str, _Scoring] = {
    "kernel": _kernel,
    "maxprob": _maxprob,
    "compmean": _compmean,
    "euclid": _distance,
    "mahdist": _distance,
}


def _p_value(op: Graph, score: Value, known: Float[np.ndarray, " known"]) -> Value:
    """Add the share of the ascending known scores, and of infinity, that are at least so high.

    They are laid out as a square, so that a score is compared with one column and one row of it.
    """
    side = math.isqrt(len(known)) + 1
    square = np.pad(known, (0, side**2 - len(known)), constant_values=np.inf).reshape(side, side)
    column = op("Unsqueeze", score, [1])

    def count_below(values: Any) -> Value:
        return _sum(op, op("Cast", op("Less", values, column), to=FLOAT))

    rows_below = count_below(square[:, -1])
    row = op("Gather", square, op("Cast", rows_below, to=INT64))
    below = op("Add", op("Mul", rows_below, float(side)), count_below(row))
    return op("Div", op("Sub", len(known) + 1.0, below), len(known) + 1.0)


def outputs(op: Graph, texts: Encoded, model: ModelState, fitted: Fitted) -> dict[str, Any]:
    """Add the detector to the graph, and return the graph's outputs for `Graph.save`."""
    state = {name: np.asarray(array) for name, array in fitted.state.items()}
    class_outputs, score = METHODS[fitted.method.name](op, texts, model, state)
    return {
        "nearest": (op("ArgMax", class_outputs, axis=1, keepdims=0), INT64, ["texts"]),
        "score": (score, FLOAT, ["texts"]),
        "p_value": (_p_value(op, score, fitted.calibration.scores), FLOAT, ["texts"]),
        "outputs": (class_outputs, FLOAT, ["texts", len(model.classes)]),
        "embedding": (texts.embedding, FLOAT, ["texts", model.examples.embeddings.shape[1]]),
    }
