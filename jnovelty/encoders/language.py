"""RoBERTa with a task head: filling a gap in a text, and telling that two texts contradict."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import erf

from jnovelty.core.errors import InputError
from jnovelty.encoders.pretrained import Checkpoint, load_checkpoint
from jnovelty.encoders.text import hidden_states
from jnovelty.text.reader import Sequences

# The most tokens that either model reads: both sides of a gap, or both texts of a pair.
_MAX_TOKENS = 256


def load_filler(source: str) -> Checkpoint:
    """Load a masked language model, or raise InputError if the checkpoint is none."""
    filler = load_checkpoint(source, _MAX_TOKENS, "cls")
    if "lm_head.dense.weight" not in filler.tensors or _mask_id(filler) is None:
        raise InputError(f"shifts.filler: {source} is not a RoBERTa masked language model")
    return filler


def load_judge(source: str) -> Checkpoint:
    """Load a classifier of pairs of texts, or raise InputError if it knows no contradiction."""
    judge = load_checkpoint(source, _MAX_TOKENS, "cls")
    if "classifier.out_proj.weight" not in judge.tensors or not _contradiction_ids(judge):
        raise InputError(
            f"shifts.judge: {source} is not a RoBERTa classifier with the label 'contradiction'"
        )
    return judge


def _mask_id(filler: Checkpoint) -> int | None:
    return filler.encoder.tokenizer.token_to_id("<mask>")


def _contradiction_ids(judge: Checkpoint) -> list[int]:
    labels = judge.config.get("id2label", {})
    return [int(number) for number, name in labels.items() if name.lower() == "contradiction"]


def _states_at(
    model: Checkpoint, ids: Sequences, positions: Sequence[int]
) -> Float[np.ndarray, "texts width"]:
    """Return the top layer's hidden state at one position of each text."""
    encoder = model.encoder
    states = hidden_states(encoder, ids, encoder.shape.blocks)
    selected = [text[position] for text, position in zip(states, positions, strict=True)]
    return np.array(selected, np.float32).reshape(-1, encoder.shape.width)


def _linear(
    model: Checkpoint, name: str, x: Float[np.ndarray, "rows inputs"]
) -> Float[np.ndarray, "rows outputs"]:
    """Apply the linear layer that has this name in the checkpoint."""
    return x @ model.tensors[f"{name}.weight"].T + model.tensors[f"{name}.bias"]


def _language_head(
    filler: Checkpoint, states: Float[np.ndarray, "gaps width"]
) -> Float[np.ndarray, "gaps vocabulary"]:
    """Apply RoBERTa's head: a linear layer, a GELU, a layer norm and the decoder."""
    tensors = filler.tensors
    x = _linear(filler, "lm_head.dense", states)
    x = 0.5 * x * (1 + erf(x * 0.5**0.5))
    x -= x.mean(axis=1, keepdims=True)
    x /= np.sqrt(x.var(axis=1, keepdims=True) + filler.config.get("layer_norm_eps", 1e-12))
    x = x * tensors["lm_head.layer_norm.weight"] + tensors["lm_head.layer_norm.bias"]
    word_embeddings = filler.encoder.pretrained["embeddings"]["words"]["embedding"]
    decoder = tensors.get("lm_head.decoder.weight", word_embeddings)
    return x @ decoder.T + tensors["lm_head.bias"]


def gap_logits(
    filler: Checkpoint, gaps: Sequence[tuple[str, str]]
) -> Float[np.ndarray, "gaps vocabulary"]:
    """Compute the logits of the token that stands between each pair of texts."""
    tokenizer = filler.encoder.tokenizer
    tokens_per_side = (filler.encoder.max_tokens - 1) // 2
    ids = []
    mask_positions = []
    for before, after in gaps:
        # The sides are tokenised apart, so that a text which spells out the mask token cannot move
        # the gap. Each loses the special token at its inner end.
        left = tokenizer.encode(before).ids[:-1][-tokens_per_side:]
        right = tokenizer.encode(after).ids[1:][:tokens_per_side]
        ids.append(np.array([*left, _mask_id(filler), *right], np.int32))
        mask_positions.append(len(left))
    return _language_head(filler, _states_at(filler, ids, mask_positions))


def fillings(filler: Checkpoint, gaps: Sequence[tuple[str, str]], count: int) -> list[list[str]]:
    """Return the words among each gap's `count` likeliest tokens, the best first."""
    words_by_gap = []
    for (before, _), logits in zip(gaps, gap_logits(filler, gaps), strict=True):
        likeliest = np.argpartition(-logits, min(count, len(logits) - 1))[:count]
        ranked = likeliest[np.argsort(-logits[likeliest], kind="stable")]
        tokens = filler.encoder.tokenizer.decode_batch(ranked[:, None].tolist())
        if before:
            # A token with no space before it would only be the end of the previous word.
            tokens = [token for token in tokens if token.startswith(" ")]
        words = [token.strip() for token in tokens]
        words_by_gap.append([word for word in words if word.isalpha()])
    return words_by_gap


def pair_logits(
    judge: Checkpoint, pairs: Sequence[tuple[str, str]]
) -> Float[np.ndarray, "pairs labels"]:
    """Compute the logits of the classifier's labels for each pair of texts."""
    encodings = judge.encoder.tokenizer.encode_batch_fast(pairs)
    ids = [np.array(encoding.ids, np.int32) for encoding in encodings]
    first_states = _states_at(judge, ids, [0] * len(pairs))
    hidden = np.tanh(_linear(judge, "classifier.dense", first_states))
    return _linear(judge, "classifier.out_proj", hidden)


def contradict(judge: Checkpoint, pairs: Sequence[tuple[str, str]]) -> Bool[np.ndarray, " pairs"]:
    """Tell whether contradiction is each pair's likeliest label. The first text is the premise."""
    likeliest = pair_logits(judge, pairs).argmax(axis=1)
    return np.isin(likeliest, _contradiction_ids(judge))
