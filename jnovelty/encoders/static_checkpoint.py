"""Read a checkpoint of model2vec, which is a table of one vector a token."""

from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, processors

from jnovelty.encoders.hub import Folder, checkpoint_files, explaining
from jnovelty.encoders.tensors import read_tensors
from jnovelty.text.reader import UNKNOWN_TOKENS
from jnovelty.text.static_reader import TokenVectors

_FRAME = ("[CLS]", "[SEP]")


class StaticCheckpoint(NamedTuple):
    """A checkpoint's table, with a tokenizer that puts one token at each end of a text."""

    table: TokenVectors
    tokenizer_json: str
    revision: str | None


def is_static(source: str) -> bool:
    """Tell whether a hub name or a folder holds a checkpoint of model2vec."""
    with explaining(source):
        config = checkpoint_files(source).json("config.json")
        # model2vec writes the first only for a table that it distilled itself.
        return config.get("model_type") == "model2vec" or "embedding_dtype" in config


def load(source: str) -> StaticCheckpoint:
    """Load a checkpoint, or raise an InputError that says what is wrong with it."""
    with explaining(source):
        files = checkpoint_files(source)
        tokenizer = Tokenizer.from_buffer(files.existing("tokenizer.json").read_bytes())
        table = _table(files)
        if tokenizer.get_vocab_size() != len(table):
            raise ValueError(
                f"its tokenizer has {tokenizer.get_vocab_size():,} tokens, but its table has "
                f"{len(table):,}. Use the tokenizer that belongs to the table"
            )
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.add_special_tokens(list(_FRAME))
    vocabulary = tokenizer.get_vocab()
    start, end = ((token, vocabulary[token]) for token in _FRAME)
    tokenizer.post_processor = processors.BertProcessing(end, start)
    table = np.pad(table, ((0, tokenizer.get_vocab_size() - len(table)), (0, 0)))
    return StaticCheckpoint(table, tokenizer.to_str(), files.revision)


def frame_of(tokenizer_json: str) -> tuple[int, int]:
    """Return the tokens that a tokenizer puts at a text's start and end."""
    start, *_, end = Tokenizer.from_str(tokenizer_json).encode("").ids
    return start, end


def meaningless_tokens(tokenizer_json: str) -> list[int]:
    """List the tokens that say nothing of a text: its frame, and what stands for the unknown."""
    unknown = map(Tokenizer.from_str(tokenizer_json).token_to_id, UNKNOWN_TOKENS)
    return [*frame_of(tokenizer_json), *(token for token in unknown if token is not None)]


def _table(files: Folder) -> TokenVectors:
    """Read each token's vector. Tokens may share vectors, and each may have a weight."""
    tensors = read_tensors(files)
    if "embeddings" not in tensors:
        raise ValueError("model.safetensors has no dense table by the name `embeddings`")
    table = tensors["embeddings"].astype(np.float32)
    if "mapping" in tensors:
        table = table[tensors["mapping"]]
    if "weights" in tensors:
        table *= tensors["weights"].astype(np.float32)[:, None]
    return table
