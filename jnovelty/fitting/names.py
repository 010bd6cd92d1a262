"""Class names and candidate words, embedded for `zeroshot`."""

from collections.abc import Sequence
from typing import TypeAlias, cast

import numpy as np
from tokenizers import Tokenizer

from jnovelty.core.config import Config
from jnovelty.core.rows import Embeddings, Role
from jnovelty.detectors.base import Examples, Names
from jnovelty.encoders.clip import Clip
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting.state import Parts
from jnovelty.tables.classes import phrase

Reader: TypeAlias = TextEncoder | Clip

_WORDS = 5_000


def embedded(reader: Reader, config: Config, phrases: Sequence[str]) -> Embeddings:
    return reader.embed_texts([config.prompt.replace("{}", words) for words in phrases])


def vocabulary(tokenizer: Tokenizer) -> list[str]:
    """Its first tokens that are whole words. Tokenizers list the commonest first."""
    tokens = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    words = dict.fromkeys(token.replace("</w>", "").strip() for token in tokens)
    plain = [word for word in words if len(word) > 2 and word.isascii() and word.isalpha()]
    encodings = tokenizer.encode_batch_fast(plain, add_special_tokens=False)
    return [word for word, own in zip(plain, encodings, strict=True) if len(own.ids) == 1][:_WORDS]


def names_of(parts: Parts, examples: Examples) -> Names:
    reader, config, rows = cast(Reader, parts.encoder), parts.config, parts.rows
    given = rows.roles == Role.NAME  # they have their descriptions
    bare = np.setdiff1d(np.arange(len(parts.classes)), parts.targets[given])
    phrases = [*rows.texts[given], *(phrase(parts.classes[at]) for at in bare)]
    owners = np.append(parts.targets[given], bare)
    if "zeroshot" in parts.detectors:  # it is dropped whenever the encoder changes
        words = np.asarray(parts.detectors["zeroshot"].state.get("words", ()))
    else:
        wanted = vocabulary(reader.tokenizer) if config.detectors.zeroshot_candidates else []
        words = embedded(reader, config, wanted)
    return Names(
        embedded(reader, config, phrases), words, examples.take(rows.roles == Role.FEEDBACK), owners
    )
