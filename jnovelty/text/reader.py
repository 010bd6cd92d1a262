"""From texts to token ids: cleaning, mending typos, and tokenizing. It needs no JAX."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Int, Shaped
from tokenizers import Tokenizer

from jnovelty.core.inputs import Inputs, as_inputs, check_kind, fingerprints, plain, text_ids
from jnovelty.core.rows import Embeddings, Mask, Reading
from jnovelty.text.cleaning import cleaned
from jnovelty.text.spelling import Spelling

# For each text, its token ids or the hidden states that some block gave for them.
Sequences: TypeAlias = Sequence[Shaped[np.ndarray, "length ..."]] | Shaped[np.ndarray, " texts"]
# WordPiece gives up on words over 100 characters, so more than this cannot fill the token limit.
_CHARACTERS_PER_TOKEN = 128
_TOKENIZE_AT_ONCE = 256
_UNKNOWN = ("[UNK]", "<unk>")
# Of an alphabet other than the Latin. An English encoder spells such words out.
_LETTER = re.compile("(##)?[\u0370-\u1dff\u3040-\u30ff]")


@dataclass(frozen=True, eq=False, kw_only=True)
class TextReader:
    tokenizer_json: str
    max_tokens: int
    whole: bool = False  # n-grams are read too, so equal tokens do not make two texts copies
    clean: tuple[str, ...] = ()
    spelling: Spelling | None = None  # None if typos are left as they are
    prefix: str = ""
    max_windows: int = 1  # of `max_tokens` each

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_padding()
        frame = _lead(tokenizer, self.prefix) + 1
        tokenizer.enable_truncation(frame + self.max_windows * (self.max_tokens - frame))
        return tokenizer

    @property
    def most_tokens(self) -> int:
        """Of a whole text."""
        return (self.tokenizer.truncation or {})["max_length"]

    @property
    def lead(self) -> int:
        """The tokens before a text's own."""
        return _lead(self.tokenizer, self.prefix)

    @cached_property
    def unknown(self) -> frozenset[int | None]:
        """SentencePiece puts its mark of a space before an unknown word."""
        marks = ("\u2581",) * (self.tokenizer.token_to_id("<unk>") is not None)
        return frozenset(map(self.tokenizer.token_to_id, _UNKNOWN + marks))

    def windows(self, texts: Sequences) -> tuple[Sequences, Int[np.ndarray, " windows"]]:
        """Even pieces of the texts' tokens, each between its text's ends, and the text of each."""
        if self.max_windows == 1:
            return texts, np.arange(len(texts))
        lead, pieces, owners = self.lead, [], []
        for at, ids in enumerate(texts):
            count = max(-(-len(own := ids[lead:-1]) // (self.max_tokens - lead - 1)), 1)
            pieces += [np.r_[ids[:lead], piece, ids[-1:]] for piece in np.array_split(own, count)]
            owners += [at] * count
        return pieces, np.array(owners, int)

    def over_windows(
        self, texts: Sequences, embed: Callable[[Sequences], Embeddings]
    ) -> Embeddings:
        """A text's embedding is the mean of its windows', at unit length."""
        pieces, owners = self.windows(texts)
        if len(found := embed(pieces)) == len(texts):
            return found
        sums = np.add.reduceat(found, np.searchsorted(owners, np.arange(len(texts))))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        check_kind(inputs := as_inputs(given), (), source)
        return inputs if len(inputs) else np.empty(0, object)

    def read(self, inputs: Inputs) -> Reading:
        prepared = np.fromiter(map(self.prepared, inputs), object)
        tokens, truncated, blank = tokenize(self, prepared)
        ids = text_ids(inputs)
        copies = fingerprints(map(plain, prepared) if self.whole else tokens)
        return Reading(prepared, inputs, ids, copies, np.fromiter(tokens, object), truncated, blank)

    def prepared(self, text: str) -> str:
        """Return the text as it is tokenized: cleaned, and then mended."""
        return self.mended(cleaned(text, self.clean))

    def mended(self, text: str) -> str:
        """Mend the typos of a cleaned text, as far into it as can be read."""
        most = _CHARACTERS_PER_TOKEN * self.max_tokens * self.max_windows
        if self.spelling is None:
            return text
        return self.spelling.mended(text[:most], self._is_token) + text[most:]

    def _is_token(self, word: str) -> bool:
        # The space is for tokenizers that mark the start of a word with one.
        tokens = self.tokenizer.encode(f" {word}", add_special_tokens=False).tokens
        return len(tokens) == 1 and tokens[0] not in _UNKNOWN


def _lead(tokenizer: Tokenizer, prefix: str) -> int:
    return len(tokenizer.encode(prefix.rstrip())) - 1 if prefix else 1


class Tokens(NamedTuple):
    ids: list[Int[np.ndarray, " length"]]
    truncated: Bool[np.ndarray, " texts"]
    blank: Bool[np.ndarray, " texts"]  # no token that the encoder knows


def tokenize(reader: TextReader, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> Tokens:
    most, lead = _CHARACTERS_PER_TOKEN * reader.max_tokens * reader.max_windows, reader.lead
    ids, truncated, blank = [], [], []
    for start in range(0, len(texts), _TOKENIZE_AT_ONCE):
        chunk = [text.strip() for text in texts[start : start + _TOKENIZE_AT_ONCE]]
        encodings = reader.tokenizer.encode_batch_fast(
            [reader.prefix + own[:most] for own in chunk]
        )
        for text, encoding in zip(chunk, encodings, strict=True):
            ids.append(np.array(encoding.ids, np.int32))
            truncated.append(bool(encoding.overflowing) or len(text) > most)
            blank.append(not text or reader.unknown.issuperset(encoding.ids[lead:-1]))
    return Tokens(ids, np.array(truncated, bool), np.array(blank, bool))


def foreign(reader: object, reading: Reading) -> Mask:
    """The texts of which a third of the tokens are unknown, or two thirds single letters."""
    if not isinstance(reader, TextReader) or reader.whole:
        return np.zeros(len(reading), bool)

    def is_foreign(ids: Int[np.ndarray, " length"]) -> bool:
        tokens = [reader.tokenizer.id_to_token(own) for own in ids[reader.lead : -1][:64].tolist()]
        letters = sum(bool(_LETTER.fullmatch(token or "")) for token in tokens)
        return 3 * (2 * sum(map(_UNKNOWN.count, tokens)) + letters) > 2 * len(tokens)

    def has_letters(text: str) -> bool:  # emoji are unknown too, but of no language
        return not text.isascii() and sum(c.isalpha() and c > "z" for c in text[:500]) > 2

    pairs = zip(reading.inputs, reading.tokens, strict=True)
    return np.array([has_letters(text) and is_foreign(ids) for text, ids in pairs], bool)
