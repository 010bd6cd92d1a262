"""Reading a Hugging Face checkpoint of a text encoder, by hub name or from a folder."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer, normalizers, processors

from jnovelty.core.config import USUAL_TOKENS
from jnovelty.core.errors import InputError
from jnovelty.encoders import families, modules
from jnovelty.encoders.bert import DENSE, Pooling
from jnovelty.encoders.families import Named, Tensors
from jnovelty.encoders.hub import Folder, checkpoint_files
from jnovelty.encoders.text import TextEncoder

_MOST_UNASKED = 512  # tokens. Attention's cost is quadratic, so more has to be asked for
_INDEX = "model.safetensors.index.json"
# tokenizer_config.json's names for the settings of BERT's normalizer.
_NORMALIZING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class Checkpoint(NamedTuple):
    encoder: TextEncoder
    config: dict[str, Any]
    tensors: Tensors  # under transformers' names, for a caller that wants a task head


def load_encoder(
    source: str, max_tokens: int | None, pooling: Pooling | None, prefix: str | None = None
) -> TextEncoder:
    """What is None comes from the checkpoint."""
    return load_checkpoint(source, max_tokens, pooling, prefix).encoder


def load_checkpoint(
    source: str, max_tokens: int | None, pooling: Pooling | None, prefix: str | None = None
) -> Checkpoint:
    try:
        return _checkpoint(checkpoint_files(source), max_tokens, pooling, prefix)
    except InputError:
        raise
    except (ValueError, SafetensorError) as error:
        raise InputError(f"encoder {source}: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"encoder {source}: one of its JSON files is malformed ({error!r})"
        ) from None


def _checkpoint(
    files: Folder, max_tokens: int | None, pooling: Pooling | None, prefix: str | None
) -> Checkpoint:
    """The weights come last, so that a refusal costs no download."""
    shape, convert = families.network(config := files.json("config.json"))
    stated = modules.read(files, shape.width, pooling, prefix)
    own = stated or modules.Modules(pooling or "mean", prefix=prefix or "")
    settings = files.json("tokenizer_config.json", {})
    tokenizer = _tokenizer(files, settings, own.lower_case, shape.vocabulary)
    limit = own.max_tokens or settings.get("model_max_length") or _MOST_UNASKED
    limit = max_tokens or int(min(limit, _MOST_UNASKED if stated else USUAL_TOKENS))
    weights = convert(Named(tensors := tensors_of(files)))
    if own.dense:
        weights[shape.blocks[-1]][DENSE] = own.dense
        shape = replace(shape, projected=len(own.dense[max(own.dense)]["bias"]))
    encoder = TextEncoder(
        shape=shape,
        tokenizer_json=tokenizer.to_str(),
        max_tokens=min(limit, shape.positions),
        pooling=own.pooling,
        prefix=own.prefix,
        revision=files.revision,
        pretrained=weights,
        tuned={},
    )
    if encoder.lead + 2 > encoder.max_tokens:
        raise ValueError(f"the prefix leaves no room in {encoder.max_tokens} tokens. Shorten it")
    return Checkpoint(encoder, config, tensors)


def tensors_of(files: Folder) -> Tensors:
    index = {} if files.find("model.safetensors") else files.json(_INDEX, {})
    shards = sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]
    return {name: own for shard in shards for name, own in load_file(files.existing(shard)).items()}


def file_digests(source: str) -> list[str]:
    """Of a checkpoint in a folder, which has no revision to tell that it changed."""
    digests, folder = [], Path(source).expanduser()
    for path in sorted([*folder.glob("*"), *folder.glob("[0-9]_*/*")]):
        if path.suffix in (".json", ".safetensors", ".txt"):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def _tokenizer(files: Folder, settings: dict[str, Any], lower: bool, vocabulary: int) -> Tokenizer:
    families.require(settings, {"truncation_side": ("right",)})
    if files.find("tokenizer.json") or not files.find("vocab.txt"):
        tokenizer = Tokenizer.from_buffer(files.existing("tokenizer.json").read_bytes())
    else:
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # "PyTorch was not found"
        from transformers import BertTokenizer  # takes seconds, so only older checkpoints pay

        files.find("special_tokens_map.json")
        tokenizer = BertTokenizer.from_pretrained(
            files.path, local_files_only=True
        ).backend_tokenizer
    if tokenizer.get_vocab_size() > vocabulary:
        raise ValueError(
            f"its tokenizer has {tokenizer.get_vocab_size():,} tokens, but its weights "
            f"have {vocabulary:,}. Use the tokenizer that belongs to the weights"
        )
    # transformers takes a tokenizer of no particular class as it is, and rebuilds the others.
    if not settings.get("tokenizer_class", "").startswith(("PreTrained", "Tokenizers")):
        _configure(tokenizer, settings)
    if lower:
        steps = [
            normalizers.Lowercase(),
            *filter(lambda own: own is not None, [tokenizer.normalizer]),
        ]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ends = tokenizer.encode(tokenizer.id_to_token(0)).sequence_ids
    if ends[:1] + ends[-1:] != [None, None] or ends.count(None) != 2:
        raise ValueError(
            "its tokenizer does not put one special token at each end of a text, as [CLS] and "
            "[SEP]. Give it such a post-processor, or choose another checkpoint"
        )
    return tokenizer


def _configure(tokenizer: Tokenizer, settings: dict[str, Any]) -> None:
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key in settings.keys() & _NORMALIZING:
            setattr(tokenizer.normalizer, _NORMALIZING[key], settings[key])
        first, last = (tokenizer.token_to_id(own) for own in ("[CLS]", "[SEP]"))
        if tokenizer.post_processor is None and first is not None and last is not None:
            tokenizer.post_processor = processors.BertProcessing(("[SEP]", last), ("[CLS]", first))
    if "add_prefix_space" in settings and hasattr(tokenizer.pre_tokenizer, "add_prefix_space"):
        tokenizer.pre_tokenizer.add_prefix_space = bool(settings["add_prefix_space"])
