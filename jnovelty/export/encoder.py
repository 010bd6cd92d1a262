"""Write an encoder in ONNX: BERT and its kin as `encoders.bert` has them, or a static table.

Texts come padded on the right. The dense layers see only the real tokens, one a row.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from jnovelty.encoders import bert, token_maxima
from jnovelty.encoders.attention import distance_buckets
from jnovelty.encoders.bert import Pooling, Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.export.graph import FLOAT, IDS, MASK, Graph, Value
from jnovelty.text.static_reader import TokenVectors

# Adds a dense layer to a graph, given its input, its weights and a name that no other has.
Dense: TypeAlias = Callable[[Graph, Value, Weights, str], Value]


class _Batch(NamedTuple):
    """The tensors that say where a batch's real tokens are, which all layers share."""

    tokens: Value  # [1]: the length of a padded text
    real_places: Value  # [real tokens]: the index of each in the flattened batch
    rows: Value  # [texts, tokens]: each one's row among the real. Padding repeats a text's last
    mask: Value  # [texts, 1, tokens]: 1.0 for a real token, and 0.0 for padding
    padding_bias: Value  # [texts, 1, 1, tokens]: what keeps attention from the padding
    distance_buckets: Value | None  # [tokens, tokens], if attention has a bias for each distance


def dense(op: Graph, x: Value, weights: Weights, name: str) -> Value:
    """Add a dense layer in float32."""
    return op("Gemm", x, weights["kernel"], weights["bias"])


class Encoded(NamedTuple):
    """What the graph knows of each text."""

    embedding: Value  # unit vectors, texts by width
    token_maxima: Value | None  # texts by directions


def encoded(op: Graph, encoder: TextEncoder, dense: Dense, with_maxima: bool = False) -> Encoded:
    """Add the whole encoder to a graph."""
    shape = cast(bert.Architecture, encoder.shape)
    weights = encoder.pretrained | encoder.tuned
    batch = _describe_batch(op, shape, encoder.max_tokens)
    x = _embed_tokens(op, shape, batch, weights["embeddings"], encoder.max_tokens)
    maxima = None
    for block in shape.blocks[1:]:
        layer = weights[block]
        qkv = dense(op, x, layer["qkv"], f"{block}.qkv")
        attended = _attend(op, shape, batch, qkv, layer)
        mixed = dense(op, attended, layer["mix"], f"{block}.mix")
        x = _add_and_norm(op, shape, x, mixed, layer["attention_norm"])
        inner = op("Gelu", dense(op, x, layer["up"], f"{block}.up"))
        output = dense(op, inner, layer["down"], f"{block}.down")
        x = _add_and_norm(op, shape, x, output, layer["output_norm"])
        if with_maxima and block == token_maxima.blocks_read(encoder)[-1]:
            maxima = _token_maxima(op, encoder, batch, x)

    pooled = _pool(op, batch, x, encoder.pooling)
    projections = weights[shape.blocks[-1]].get(bert.DENSE, {})
    for name, projection in sorted(projections.items()):
        pooled = op("Gemm", pooled, projection["kernel"], projection["bias"])
        if name.endswith("tanh"):
            pooled = op("Tanh", pooled)
    return Encoded(op("LpNormalization", pooled), maxima)


def pooled(op: Graph, table: TokenVectors) -> Encoded:
    """Add a static encoder to a graph."""
    mask = op("Unsqueeze", op("Cast", MASK, to=FLOAT), [1])
    sums = op("Squeeze", op("MatMul", mask, op("Gather", op.table(table), IDS)), [1])
    return Encoded(op("LpNormalization", sums), None)


def inner_tokens(op: Graph) -> Value:
    """Add a mask, texts by tokens, that is 1.0 for each token between a text's first and last."""
    before = op("CumSum", MASK, 1, exclusive=1, reverse=0)
    after = op("CumSum", MASK, 1, exclusive=1, reverse=1)
    return op("Cast", op("Greater", op("Mul", before, after), 0), to=FLOAT)


def _token_maxima(op: Graph, encoder: TextEncoder, batch: _Batch, x: Value) -> Value:
    """Add what `encoders.token_maxima` computes from the real tokens' states."""
    unit = op("LpNormalization", op("Sub", x, encoder.token_centre))
    projections = op("MatMul", unit, token_maxima.directions(len(encoder.token_centre)))
    by_text = op("Gather", op("Relu", op("Sub", projections, token_maxima.FLOOR)), batch.rows)
    inner = op("Mul", by_text, op("Unsqueeze", inner_tokens(op), [2]))
    return op("ReduceMax", inner, [1], keepdims=0)


def _describe_batch(op: Graph, shape: bert.Architecture, max_tokens: int) -> _Batch:
    """Add the nodes that find a batch's real tokens from its mask."""
    tokens = op("Shape", IDS, start=1)
    flat_mask = op("Reshape", MASK, [-1])
    real_places = op("Reshape", op("NonZero", flat_mask), [-1])
    flat_rows = op("Sub", op("CumSum", flat_mask, 0), 1)
    rows = op("Reshape", flat_rows, op("Shape", IDS))
    mask = op("Unsqueeze", op("Cast", MASK, to=FLOAT), [1])
    padding_bias = op("Unsqueeze", op("Mul", op("Sub", mask, 1.0), 1e30), [1])
    buckets = None
    if shape.relative:
        all_buckets = distance_buckets(max_tokens).astype(np.int32)
        buckets = op("Slice", all_buckets, [0, 0], op("Concat", tokens, tokens, axis=0))
    return _Batch(tokens, real_places, rows, mask, padding_bias, buckets)


def _embed_tokens(
    op: Graph, shape: bert.Architecture, batch: _Batch, weights: Weights, max_tokens: int
) -> Value:
    """Add the embeddings, and return the first hidden states, real tokens by width."""
    ids = op("Gather", op("Reshape", IDS, [-1]), batch.real_places)
    words = op("Gather", weights["words"]["embedding"], ids)
    position_table = np.add(weights["positions"]["embedding"][:max_tokens], weights["token_type"])
    positions = op("Gather", position_table, op("Mod", batch.real_places, batch.tokens))
    return _add_and_norm(op, shape, words, positions, weights["norm"])


def _add_and_norm(
    op: Graph, shape: bert.Architecture, x: Value, addend: Value, norm: Weights
) -> Value:
    summed = op("Add", x, addend)
    return op("LayerNormalization", summed, norm["scale"], norm["bias"], epsilon=shape.epsilon)


def _attend(
    op: Graph, shape: bert.Architecture, batch: _Batch, qkv: Value, layer: Weights
) -> Value:
    """Add attention, which pads the texts again, and return its output for the real tokens."""
    by_head = op("Reshape", qkv, [0, 3, shape.heads, -1])

    def padded_projection(index: int, axes: list[int]) -> Value:
        projection = op("Gather", by_head, index, axis=1)
        return op("Transpose", op("Gather", projection, batch.rows), perm=axes)

    queries = padded_projection(0, [0, 2, 1, 3])  # texts, heads, tokens, head width
    keys = padded_projection(1, [0, 2, 3, 1])  # texts, heads, head width, tokens
    values = padded_projection(2, [0, 2, 1, 3])  # as the queries
    scores = op("Mul", op("MatMul", queries, keys), (shape.width / shape.heads) ** -0.5)
    if shape.relative:
        distance_bias = op("Gather", layer["distance_bias"], batch.distance_buckets, axis=1)
        scores = op("Add", scores, distance_bias)
    shares = op("Softmax", op("Add", scores, batch.padding_bias))
    attended = op("Transpose", op("MatMul", shares, values), perm=[0, 2, 1, 3])
    flat = op("Reshape", attended, [-1, shape.width])
    return op("Gather", flat, batch.real_places)


def _pool(op: Graph, batch: _Batch, x: Value, pooling: Pooling) -> Value:
    """Add the pooling of the real tokens' states, and return a vector for each text."""
    states = op("Gather", x, batch.rows)
    if pooling == "mean":
        shares = op("Div", batch.mask, op("ReduceSum", batch.mask, [2]))
        return op("Squeeze", op("MatMul", shares, states), [1])
    if pooling == "max":
        return op("ReduceMax", states, [1], keepdims=0)
    return op("Gather", states, 0, axis=1)
