"""From texts to token ids: finding the requests, mending typos, and tokenizing, with no JAX."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Int, Shaped
from tokenizers import Tokenizer

from jnovelty.core.inputs import Inputs, as_texts, fingerprints, plain, text_ids
from jnovelty.core.rows import Embeddings, Mask, Reading
from jnovelty.text import cleaning, messages
from jnovelty.text.gate import Gate, Scores
from jnovelty.text.spelling import Spelling

# For each text, its token ids or the hidden states that some block gave for them.
Sequences: TypeAlias = Sequence[Shaped[np.ndarray, "length ..."]] | Shaped[np.ndarray, " texts"]
# WordPiece gives up on words over 100 characters, so more than this cannot fill the token limit.
_CHARACTERS_PER_TOKEN = 128
_USUAL_CHARACTERS_PER_TOKEN = 5
_TOKENIZE_AT_ONCE = 256
UNKNOWN_TOKENS = ("[UNK]", "<unk>")
# One letter of an alphabet other than the Latin. An English encoder spells such words out.
_LETTER = re.compile("(##)?[\u0370-\u1dff\u3040-\u30ff]")
# How much of a text is looked at to tell whether it is foreign.
_SAMPLED_TOKENS = 64
_SAMPLED_CHARACTERS = 500


@dataclass(frozen=True, eq=False, kw_only=True)
class TextReader:
    """Prepares and tokenizes texts, in the same way for a model and for its export."""

    tokenizer_json: str
    max_tokens: int
    whole: bool = False  # n-grams are read too, so equal tokens do not make two texts copies
    clean: tuple[str, ...] = ()
    gate: Gate | None = None  # None if no filler is set aside
    spelling: Spelling | None = None  # None if typos are left as they are
    prefix: str = ""
    max_windows: int = 1  # of `max_tokens` each

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_padding()
        frame = _leading_tokens(tokenizer, self.prefix) + 1  # those that each window repeats
        tokenizer.enable_truncation(frame + self.max_windows * (self.max_tokens - frame))
        return tokenizer

    @property
    def most_tokens(self) -> int:
        """The length at which a whole text is cut."""
        return (self.tokenizer.truncation or {})["max_length"]

    @property
    def most_characters(self) -> int:
        """The length past which a text cannot add a token."""
        return _CHARACTERS_PER_TOKEN * self.max_tokens * self.max_windows

    @property
    def lead(self) -> int:
        """The number of tokens that come before a text's own."""
        return _leading_tokens(self.tokenizer, self.prefix)

    @cached_property
    def unknown(self) -> frozenset[int | None]:
        """The ids of the tokens that stand for what the tokenizer does not know."""
        tokens = list(UNKNOWN_TOKENS)
        if self.tokenizer.token_to_id("<unk>") is not None:
            tokens.append("\u2581")  # SentencePiece puts its mark of a space before such a word
        return frozenset(map(self.tokenizer.token_to_id, tokens))

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        """Check that a user gave texts. `source` is what a message calls them."""
        return as_texts(given, source)

    def tokenize(self, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> "Tokens":
        """Tokenize prepared texts."""
        return tokenize(self, texts)

    def embed_tokens(self, tokens: Sequences) -> Embeddings:
        """Run the encoder, which a model has in JAX and an export in ONNX."""
        raise NotImplementedError

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        """Embed texts as they are, with no cleaning or mending."""
        return self.embed_tokens(self.tokenize(texts).ids)

    @property
    def has_gate(self) -> bool:
        return self.gate is not None

    def fitted_gate(self, texts: Inputs, labels: Shaped[np.ndarray, " rows"]) -> Gate:
        """Fit a gate for this encoder and these training texts."""
        from jnovelty.text import gate_fitting  # an export starts quicker without SciPy

        return gate_fitting.fit(texts, labels, self._visible, self._embed_parts, self.gate)

    def requests_in(self, inputs: Inputs) -> Inputs:
        """Return each text without its markup and filler."""
        texts = np.fromiter(map(self._visible, inputs), object)
        if self.gate:
            judged = self._can_judge(texts)
            texts[judged] = messages.requests_in(
                list(texts[judged]), self.gate, self._embed_parts, self._reach
            )
        return texts

    def parts_of(self, text: str) -> list[tuple[str, bool]]:
        """Return each part of a message, and whether it is read."""
        text = self._visible(text)
        if not (self.gate and self._can_judge([text])[0]):
            return [(text, True)]
        return messages.parts_of(text, self.gate, self._embed_parts, self._reach)

    def gate_scores(self, parts: Sequence[str]) -> Scores:
        """Return for each part about 1 if it is a request, and about -1 if it is filler."""
        return self.gate.scores(parts, self._embed_parts) if self.gate else np.ones(len(parts))

    def read(self, inputs: Inputs) -> Reading:
        """Find the texts' requests, mend and tokenize those, and give each text its identity."""
        return self.read_requests(inputs, self.requests_in(inputs))

    def read_requests(self, inputs: Inputs, requests: Inputs) -> Reading:
        """Do what `read` does, for texts whose requests were found already."""
        prepared = self.prepared(requests)
        tokens, truncated, blank = self.tokenize(prepared)
        return Reading(
            inputs=prepared,
            texts=inputs,
            requests=requests,
            ids=text_ids(inputs),
            copies=fingerprints(map(plain, prepared) if self.whole else tokens),
            tokens=np.fromiter(tokens, object),
            truncated=truncated,
            blank=blank,
        )

    def prepared(self, requests: Inputs) -> Inputs:
        """Return texts' requests as they are tokenized: with emoji read, and typos mended."""
        texts = list(requests) if self.whole else self._with_emoji_read(requests)
        if self.spelling is not None:
            limit = self.most_characters
            starts = self.spelling.mended([text[:limit] for text in texts], self._is_token)
            texts = [start + text[limit:] for start, text in zip(starts, texts, strict=True)]
        return np.fromiter(texts, object, len(texts))

    def foreign(self, reading: Reading) -> Mask:
        """Find the texts whose tokens are a third unknown, or two thirds single letters."""
        if self.whole:  # n-grams read any script
            return np.zeros(len(reading), bool)
        pairs = zip(reading.inputs, reading.tokens, strict=True)
        return np.array(
            [_has_other_letters(text) and self._is_foreign(ids) for text, ids in pairs], bool
        )

    def windows(self, texts: Sequences) -> tuple[Sequences, Int[np.ndarray, " windows"]]:
        """Cut each text's tokens into even windows, and return those with the text of each.

        Every window has its text's leading tokens and its last one.
        """
        if self.max_windows == 1:
            return texts, np.arange(len(texts))
        lead, windows, owners = self.lead, [], []
        room = self.max_tokens - lead - 1
        for number, ids in enumerate(texts):
            inner = ids[lead:-1]
            for piece in np.array_split(inner, max(math.ceil(len(inner) / room), 1)):
                windows.append(np.concatenate([ids[:lead], piece, ids[-1:]]))
                owners.append(number)
        return windows, np.array(owners, int)

    def over_windows(
        self, texts: Sequences, embed: Callable[[Sequences], Embeddings]
    ) -> Embeddings:
        """Embed each text as the mean of its windows' embeddings, at unit length."""
        windows, owners = self.windows(texts)
        embeddings = embed(windows)
        if len(embeddings) == len(texts):
            return embeddings
        sums = np.add.reduceat(embeddings, np.searchsorted(owners, np.arange(len(texts))))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    @property
    def _reach(self) -> int:
        """About how many characters of requests fill the tokens that are read."""
        return _USUAL_CHARACTERS_PER_TOKEN * self.max_tokens * self.max_windows

    def _visible(self, text: str) -> str:
        return cleaning.visible(text) if "html" in self.clean else text

    def _can_judge(self, texts: Sequence[str] | Inputs) -> Mask:
        """Tell for each text whether the encoder knows enough of its script to tell filler."""
        can_judge = np.fromiter(map(str.isascii, texts), bool, len(texts))
        for row in np.flatnonzero(~can_judge).tolist():
            start = texts[row][:_SAMPLED_CHARACTERS]
            # The function keeps the unknown tokens, which a subclass's method may leave out.
            is_foreign = _has_other_letters(start) and self._is_foreign(
                tokenize(self, [start]).ids[0]
            )
            can_judge[row] = not is_foreign
        return can_judge

    def _embed_parts(self, parts: Sequence[str]) -> Embeddings:
        """Embed parts of messages for the gate. Those with the same tokens are embedded once."""
        tokens = tokenize(self, self._with_emoji_read(parts)).ids
        _, first, copy_of = np.unique(fingerprints(tokens), return_index=True, return_inverse=True)
        return self.embed_tokens([tokens[place] for place in first])[copy_of]

    def _with_emoji_read(self, texts: Sequence[str] | Inputs) -> list[str]:
        if all(map(str.isascii, texts)):
            return list(texts)
        from jnovelty.text.emoji import with_emoji_read  # its patterns take a while to compile

        return [with_emoji_read(text, self._knows) for text in texts]

    def _knows(self, sign: str) -> bool:
        return not self.unknown.issuperset(
            self.tokenizer.encode(sign, add_special_tokens=False).ids
        )

    def _is_token(self, word: str) -> bool:
        # The space is for tokenizers that mark the start of a word with one.
        tokens = self.tokenizer.encode(f" {word}", add_special_tokens=False).tokens
        return len(tokens) == 1 and tokens[0] not in UNKNOWN_TOKENS

    def _is_foreign(self, ids: Int[np.ndarray, " length"]) -> bool:
        sample = ids[self.lead : -1][:_SAMPLED_TOKENS].tolist()
        tokens = [self.tokenizer.id_to_token(token_id) or "" for token_id in sample]
        unknown = sum(token in UNKNOWN_TOKENS for token in tokens)
        letters = sum(bool(_LETTER.fullmatch(token)) for token in tokens)
        return 3 * (2 * unknown + letters) > 2 * len(tokens)


class Tokens(NamedTuple):
    """The token ids of some texts."""

    ids: list[Int[np.ndarray, " length"]]
    truncated: Bool[np.ndarray, " texts"]
    blank: Bool[np.ndarray, " texts"]  # no token that the encoder knows


def tokenize(reader: TextReader, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> Tokens:
    """Tokenize prepared texts, each after the reader's prefix."""
    limit, lead = reader.most_characters, reader.lead
    ids, truncated, blank = [], [], []
    for start in range(0, len(texts), _TOKENIZE_AT_ONCE):
        chunk = [text.strip() for text in texts[start : start + _TOKENIZE_AT_ONCE]]
        encodings = reader.tokenizer.encode_batch_fast(
            [reader.prefix + text[:limit] for text in chunk]
        )
        for text, encoding in zip(chunk, encodings, strict=True):
            ids.append(np.array(encoding.ids, np.int32))
            truncated.append(bool(encoding.overflowing) or len(text) > limit)
            blank.append(not text or reader.unknown.issuperset(encoding.ids[lead:-1]))
    return Tokens(ids, np.array(truncated, bool), np.array(blank, bool))


def _leading_tokens(tokenizer: Tokenizer, prefix: str) -> int:
    return len(tokenizer.encode(prefix.rstrip())) - 1 if prefix else 1


def _has_other_letters(text: str) -> bool:
    """Tell whether a text has several letters beyond ASCII. Emoji are no letters."""
    if text.isascii():
        return False
    return sum(letter.isalpha() and letter > "z" for letter in text[:_SAMPLED_CHARACTERS]) > 2
