"""From texts to token ids: cleaning, mending typos, and tokenizing. It needs no JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped
from tokenizers import Tokenizer

from jnovelty.core.inputs import Inputs, as_inputs, check_kind, fingerprints, plain
from jnovelty.core.rows import Reading
from jnovelty.encoders.cleaning import cleaned
from jnovelty.encoders.spelling import Spelling

# WordPiece gives up on words over 100 characters, so more than this cannot fill the token limit.
_CHARACTERS_PER_TOKEN = 128
_TOKENIZE_AT_ONCE = 1024
_UNKNOWN = ("[UNK]", "<unk>")


@dataclass(frozen=True, eq=False, kw_only=True)
class TextReader:
    tokenizer_json: str
    max_tokens: int
    whole: bool = False  # n-grams are read too, so equal tokens do not make two texts copies
    clean: tuple[str, ...] = ()
    spelling: Spelling | None = None  # None if typos are left as they are

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        check_kind(inputs := as_inputs(given), (), source)
        return inputs if len(inputs) else np.empty(0, object)

    def read(self, inputs: Inputs) -> Reading:
        prepared = np.fromiter(map(self.prepared, inputs), object)
        tokens, truncated, blank = tokenize(self, prepared)
        ids = fingerprints(map(plain, inputs))
        copies = fingerprints(map(plain, prepared) if self.whole else tokens)
        return Reading(prepared, inputs, ids, copies, np.fromiter(tokens, object), truncated, blank)

    def prepared(self, text: str) -> str:
        text, most = cleaned(text, self.clean), _CHARACTERS_PER_TOKEN * self.max_tokens
        if self.spelling is None:
            return text
        return self.spelling.mended(text[:most], self._is_token) + text[most:]

    def _is_token(self, word: str) -> bool:
        # The space is for tokenizers that mark the start of a word with one.
        tokens = self.tokenizer.encode(f" {word}", add_special_tokens=False).tokens
        return len(tokens) == 1 and tokens[0] not in _UNKNOWN


class Tokens(NamedTuple):
    ids: list[Int[np.ndarray, " length"]]
    truncated: Bool[np.ndarray, " texts"]
    blank: Bool[np.ndarray, " texts"]  # no token that the encoder knows


def tokenize(reader: TextReader, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> Tokens:
    tokenizer, most = reader.tokenizer, _CHARACTERS_PER_TOKEN * reader.max_tokens
    unknown = {tokenizer.token_to_id(token) for token in _UNKNOWN}
    ids, truncated, blank = [], [], []
    for start in range(0, len(texts), _TOKENIZE_AT_ONCE):
        chunk = [text.strip() for text in texts[start : start + _TOKENIZE_AT_ONCE]]
        encodings = tokenizer.encode_batch_fast([text[:most] for text in chunk])
        for text, encoding in zip(chunk, encodings, strict=True):
            ids.append(np.array(encoding.ids, np.int32))
            truncated.append(bool(encoding.overflowing) or len(text) > most)
            blank.append(unknown.issuperset(encoding.ids[1:-1]))
    return Tokens(ids, np.array(truncated, bool), np.array(blank, bool))
