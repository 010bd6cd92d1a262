"""RoBERTa with a task head: filling a gap in a text, and telling that two texts contradict."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import erf

from jnovelty.core.errors import InputError
from jnovelty.encoders.pretrained import Checkpoint, load_checkpoint
from jnovelty.encoders.text import hidden_states
from jnovelty.text.reader import Sequences

_MAX_TOKENS = 256


def load_filler(source: str) -> Checkpoint:
    filler = load_checkpoint(source, _MAX_TOKENS, "cls")
    if "lm_head.dense.weight" not in filler.tensors or _mask(filler) is None:
        raise InputError(f"shifts.filler: {source} is not a RoBERTa masked language model")
    return filler


def load_judge(source: str) -> Checkpoint:
    judge = load_checkpoint(source, _MAX_TOKENS, "cls")
    if "classifier.out_proj.weight" not in judge.tensors or not _contradiction(judge):
        raise InputError(
            f"shifts.judge: {source} is not a RoBERTa classifier with the label 'contradiction'"
        )
    return judge


def _mask(filler: Checkpoint) -> int | None:
    return filler.encoder.tokenizer.token_to_id("<mask>")


def _contradiction(judge: Checkpoint) -> list[int]:
    labels = judge.config.get("id2label", {})
    return [int(number) for number, name in labels.items() if name.lower() == "contradiction"]


def _states_at(
    model: Checkpoint, ids: Sequences, places: Sequence[int]
) -> Float[np.ndarray, "texts width"]:
    encoder = model.encoder
    states = hidden_states(encoder, ids, encoder.shape.blocks)
    found = [text[place] for text, place in zip(states, places, strict=True)]
    return np.array(found, np.float32).reshape(-1, encoder.shape.width)


def _linear(
    model: Checkpoint, name: str, x: Float[np.ndarray, "n inputs"]
) -> Float[np.ndarray, "n outputs"]:
    return x @ model.tensors[f"{name}.weight"].T + model.tensors[f"{name}.bias"]


def gap_logits(
    filler: Checkpoint, gaps: Sequence[tuple[str, str]]
) -> Float[np.ndarray, "gaps vocabulary"]:
    """For the token between each pair of texts."""
    encoder, tensors, ids, places = filler.encoder, filler.tensors, [], []
    side = (encoder.max_tokens - 1) // 2
    for before, after in gaps:
        # Apart, so that a text which spells out the mask token cannot move the gap.
        left, right = (encoder.tokenizer.encode(text).ids for text in (before, after))
        left, right = left[:-1][-side:], right[1:][:side]
        ids.append(np.array([*left, _mask(filler), *right], np.int32))
        places.append(len(left))
    x = _linear(filler, "lm_head.dense", _states_at(filler, ids, places))
    x = 0.5 * x * (1 + erf(x * 0.5**0.5))
    x -= x.mean(axis=1, keepdims=True)
    x /= np.sqrt(x.var(axis=1, keepdims=True) + filler.config.get("layer_norm_eps", 1e-12))
    x = x * tensors["lm_head.layer_norm.weight"] + tensors["lm_head.layer_norm.bias"]
    words = encoder.pretrained["embeddings"]["words"]["embedding"]
    return x @ tensors.get("lm_head.decoder.weight", words).T + tensors["lm_head.bias"]


def fillings(filler: Checkpoint, gaps: Sequence[tuple[str, str]], count: int) -> list[list[str]]:
    """For each gap, the words among its likeliest tokens, the best first."""
    found = []
    for (before, _), logits in zip(gaps, gap_logits(filler, gaps), strict=True):
        best = np.argpartition(-logits, min(count, len(logits) - 1))[:count]
        ranked = best[np.argsort(-logits[best], kind="stable"), None].tolist()
        tokens = filler.encoder.tokenizer.decode_batch(ranked)
        # A token with no space before it would only be the end of the previous word.
        words = (token.strip() for token in tokens if token.startswith(" ") or not before)
        found.append([word for word in words if word.isalpha()])
    return found


def pair_logits(
    judge: Checkpoint, pairs: Sequence[tuple[str, str]]
) -> Float[np.ndarray, "pairs labels"]:
    encodings = judge.encoder.tokenizer.encode_batch_fast(pairs)
    first = _states_at(judge, [np.array(e.ids, np.int32) for e in encodings], [0] * len(pairs))
    return _linear(judge, "classifier.out_proj", np.tanh(_linear(judge, "classifier.dense", first)))


def contradict(judge: Checkpoint, pairs: Sequence[tuple[str, str]]) -> Bool[np.ndarray, " pairs"]:
    """Whether that is the likeliest label, with the first text as the premise."""
    return np.isin(pair_logits(judge, pairs).argmax(axis=1), _contradiction(judge))
