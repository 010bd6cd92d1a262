"""Read a Hugging Face checkpoint of a text encoder, by hub name or from a folder."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jnovelty.core.config import USUAL_TOKENS
from jnovelty.encoders import families, modules
from jnovelty.encoders.bert import DENSE, Pooling
from jnovelty.encoders.hub import Folder, checkpoint_files, explaining
from jnovelty.encoders.tensors import Named, Tensors, read_tensors
from jnovelty.encoders.text import TextEncoder
from jnovelty.encoders.tokenizer import load_tokenizer

# The most tokens of a text that are read unless more is asked for: attention's cost is quadratic.
_MOST_DEFAULT_TOKENS = 512


class Checkpoint(NamedTuple):
    """A loaded encoder, with the config and the tensors that it was made from."""

    encoder: TextEncoder
    config: dict[str, Any]
    tensors: Tensors  # under transformers' names, for a caller that wants a task head


def load_encoder(
    source: str, max_tokens: int | None, pooling: Pooling | None, prefix: str | None = None
) -> TextEncoder:
    """Load a text encoder. A setting that is None comes from the checkpoint."""
    return load_checkpoint(source, max_tokens, pooling, prefix).encoder


def load_checkpoint(
    source: str, max_tokens: int | None, pooling: Pooling | None, prefix: str | None = None
) -> Checkpoint:
    """Load a checkpoint, or raise an InputError that says what is wrong with it."""
    with explaining(source):
        return _read_checkpoint(checkpoint_files(source), max_tokens, pooling, prefix)


def _read_checkpoint(
    files: Folder, max_tokens: int | None, pooling: Pooling | None, prefix: str | None
) -> Checkpoint:
    """Read a checkpoint's files. The weights come last, so that a refusal costs no download."""
    config = files.json("config.json")
    shape, convert = families.network(config)
    stated_modules = modules.read(files, shape.width, pooling, prefix)
    pipeline = stated_modules or modules.Modules(pooling=pooling or "mean", prefix=prefix or "")
    tokenizer_config = files.json("tokenizer_config.json", {})
    tokenizer = load_tokenizer(files, tokenizer_config, pipeline.lower_case, shape.vocabulary)
    max_tokens = max_tokens or _default_max_tokens(stated_modules, tokenizer_config)

    tensors = read_tensors(files)
    weights = convert(Named(tensors))
    if pipeline.dense:
        weights[shape.blocks[-1]][DENSE] = pipeline.dense
        last_layer = pipeline.dense[max(pipeline.dense)]
        shape = replace(shape, projected=len(last_layer["bias"]))
    encoder = TextEncoder(
        shape=shape,
        tokenizer_json=tokenizer.to_str(),
        max_tokens=min(max_tokens, shape.positions),
        pooling=pipeline.pooling,
        prefix=pipeline.prefix,
        revision=files.revision,
        pretrained=weights,
        tuned={},
    )
    if encoder.lead + 2 > encoder.max_tokens:
        raise ValueError(f"the prefix leaves no room in {encoder.max_tokens} tokens. Shorten it")
    return Checkpoint(encoder, config, tensors)


def _default_max_tokens(
    stated_modules: modules.Modules | None, tokenizer_config: dict[str, Any]
) -> int:
    """Return how many tokens of a text to read, if the user has not said."""
    limit = tokenizer_config.get("model_max_length") or _MOST_DEFAULT_TOKENS
    if stated_modules is None:
        return int(min(limit, USUAL_TOKENS))
    return int(min(stated_modules.max_tokens or limit, _MOST_DEFAULT_TOKENS))


def file_digests(source: str) -> list[str]:
    """Return the SHA-256 of each file of a checkpoint in a folder, its modules' included.

    Such a checkpoint has no revision to tell that it changed.
    """
    folder = Path(source).expanduser()
    digests = []
    for path in sorted([*folder.glob("*"), *folder.glob("[0-9]_*/*")]):
        if path.suffix in (".json", ".safetensors", ".txt"):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
