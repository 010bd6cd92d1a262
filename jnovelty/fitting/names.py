"""Class names and candidate words, embedded for `zeroshot`."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np
from tokenizers import Tokenizer

from jnovelty.core.config import Config
from jnovelty.core.rows import Embeddings, Role
from jnovelty.detectors.base import Examples, Names
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.state import ModelState
from jnovelty.tables.classes import phrase

_MOST_WORDS = 5_000


class ReadsNames(Protocol):
    """What an encoder has if it `offers` names: it puts phrases where it puts its inputs."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def embed_texts(self, texts: Sequence[str]) -> Embeddings: ...


def embed_phrases(encoder: Encoder, config: Config, phrases: Sequence[str]) -> Embeddings:
    """Embed names or words, each inside the config's prompt."""
    prompts = [config.prompt.replace("{}", words) for words in phrases]
    return cast(ReadsNames, encoder).embed_texts(prompts)


def candidate_words(encoder: Encoder) -> list[str]:
    """Return the encoder's first tokens that are whole words, which are the commonest ones."""
    tokenizer = cast(ReadsNames, encoder).tokenizer
    tokens = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    distinct = dict.fromkeys(token.replace("</w>", "").strip() for token in tokens)
    words = [word for word in distinct if len(word) > 2 and word.isascii() and word.isalpha()]
    encodings = tokenizer.encode_batch_fast(words, add_special_tokens=False)
    whole = [
        word for word, encoding in zip(words, encodings, strict=True) if len(encoding.ids) == 1
    ]
    return whole[:_MOST_WORDS]


def names_of(model: ModelState, examples: Examples) -> Names:
    """Gather what `zeroshot` is fitted on: the classes' phrases, candidate words and feedback."""
    encoder, config, rows = model.encoder, model.config, model.examples
    is_name = rows.of_role(Role.NAME)  # such a row has its class's description
    named_classes = model.example_targets[is_name]
    other_classes = np.setdiff1d(np.arange(len(model.classes)), named_classes)
    phrases = [*rows.texts[is_name], *(phrase(model.classes[number]) for number in other_classes)]
    if "zeroshot" in model.detectors:  # it is dropped whenever the encoder changes
        words = np.asarray(model.detectors["zeroshot"].state.get("words", ()))
    else:
        wanted = candidate_words(encoder) if config.detectors.zeroshot_candidates else []
        words = embed_phrases(encoder, config, wanted)
    feedback = examples.take(rows.of_role(Role.FEEDBACK))
    owners = np.append(named_classes, other_classes)
    return Names(embed_phrases(encoder, config, phrases), words, feedback, owners)
