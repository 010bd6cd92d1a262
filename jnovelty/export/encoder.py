"""BERT and its kin in ONNX, as `encoders.bert` has them in JAX.

Texts come padded on the right. The dense layers see only the real tokens, one a row.
"""

from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from jnovelty.encoders import bert
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.export.graph import FLOAT, IDS, MASK, Graph, Value

# A dense layer, given its input, its weights and a name that no other has.
Dense: TypeAlias = Callable[[Graph, Value, Weights, str], Value]


def dense(op: Graph, x: Value, weights: Weights, name: str) -> Value:
    return op("Gemm", x, weights["kernel"], weights["bias"])


def embedding(op: Graph, encoder: TextEncoder, dense: Dense) -> Value:
    """Unit vectors, texts by width."""
    shape, weights = cast(bert.Architecture, encoder.shape), encoder.pretrained | encoder.tuned
    tokens, flat = op("Shape", IDS, start=1), op("Reshape", MASK, [-1])
    real = op("Reshape", op("NonZero", flat), [-1])
    # For each place, its row among the real tokens. Padding repeats a text's last.
    rows = op("Reshape", op("Sub", op("CumSum", flat, 0), 1), op("Shape", IDS))
    mask = op("Unsqueeze", op("Cast", MASK, to=FLOAT), [1])
    hidden = op("Unsqueeze", op("Mul", op("Sub", mask, 1.0), 1e30), [1])
    if shape.relative:
        square = [0, 0], op("Concat", tokens, tokens, axis=0)
        buckets = op("Slice", bert.distance_buckets(encoder.max_tokens).astype(np.int32), *square)

    def norm(x: Value, more: Value, own: Weights) -> Value:
        summed = op("Add", x, more)
        return op("LayerNormalization", summed, own["scale"], own["bias"], epsilon=shape.epsilon)

    def attended(qkv: Value, own: Weights) -> Value:
        by_head = op("Reshape", qkv, [0, 3, shape.heads, -1])
        q, k, v = (
            op("Transpose", op("Gather", op("Gather", by_head, at, axis=1), rows), perm=order)
            for at, order in enumerate([[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]])
        )
        scores = op("Mul", op("MatMul", q, k), (shape.width / shape.heads) ** -0.5)
        if shape.relative:
            scores = op("Add", scores, op("Gather", own["distance_bias"], buckets, axis=1))
        mixed = op("MatMul", op("Softmax", op("Add", scores, hidden)), v)
        padded = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [-1, shape.width])
        return op("Gather", padded, real)

    first = weights["embeddings"]
    places = np.add(first["positions"]["embedding"][: encoder.max_tokens], first["token_type"])
    x = norm(
        op("Gather", first["words"]["embedding"], op("Gather", op("Reshape", IDS, [-1]), real)),
        op("Gather", places, op("Mod", real, tokens)),
        first["norm"],
    )
    for block in shape.blocks[1:]:
        own = weights[block]
        mixed = attended(dense(op, x, own["qkv"], f"{block}.qkv"), own)
        x = norm(x, dense(op, mixed, own["mix"], f"{block}.mix"), own["attention_norm"])
        inner = op("Gelu", dense(op, x, own["up"], f"{block}.up"))
        x = norm(x, dense(op, inner, own["down"], f"{block}.down"), own["output_norm"])

    states = op("Gather", x, rows)
    if encoder.pooling == "mean":
        shares = op("Div", mask, op("ReduceSum", mask, [2]))
        pooled = op("Squeeze", op("MatMul", shares, states), [1])
    elif encoder.pooling == "max":
        pooled = op("ReduceMax", states, [1], keepdims=0)
    else:
        pooled = op("Gather", states, 0, axis=1)
    for name, own in sorted(weights[shape.blocks[-1]].get(bert.DENSE, {}).items()):
        pooled = op("Gemm", pooled, own["kernel"], own["bias"])
        pooled = op("Tanh", pooled) if name.endswith("tanh") else pooled
    return op("LpNormalization", pooled)
