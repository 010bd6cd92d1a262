"""What the encoders of tokens share: how they clean, mend and tokenize a text."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Shaped
from scipy import sparse

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Mask, Reading
from jnovelty.encoders.base import Encoder, Saved
from jnovelty.encoders.bert import Weights
from jnovelty.text.gate import Gate
from jnovelty.text.ngrams import ngrams
from jnovelty.text.reader import TextReader
from jnovelty.text.spelling import Spelling, spelling_of


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenEncoder(TextReader, Encoder):
    """An encoder from a checkpoint, which reads the requests of a message as token ids."""

    revision: str | None

    loads_checkpoint: ClassVar[bool] = True
    tokenizes: ClassVar[bool] = True
    # The cached properties that do not depend on the gate or the words, and are costly to make.
    shared_with_copies: ClassVar[tuple[str, ...]]

    @property
    def vocabulary(self) -> int:
        """The number of its tokens."""
        raise NotImplementedError

    def reading_as(self, config: Config) -> Self:
        """Return the encoder as it reads by this config, before it has a gate or words."""
        mends_typos = config.mend_typos and not config.detectors.ngrams
        return replace(
            self,
            whole=config.detectors.ngrams,
            clean=config.clean,
            gate=None,
            max_windows=config.max_windows,
            spelling=Spelling(()) if mends_typos else None,
        )

    def feature(self, name: str, reading: Reading) -> Any:
        if name == "tokens":
            return token_sets(self, reading)
        return ngrams(reading.inputs) if name == "ngrams" else reading.inputs

    def terms(self, reading: Reading) -> sparse.csr_array:
        return self.feature("ngrams" if self.whole else "tokens", reading)

    def learn_gate(self, texts: Inputs, labels: Shaped[np.ndarray, " rows"]) -> Self:
        if "email" not in self.clean:
            return self
        return self._reading_with(gate=self.fitted_gate(texts, labels))

    def learn_words(self, requests: Iterable[str]) -> Self:
        if self.spelling is None:
            return self
        return self._reading_with(spelling=spelling_of(requests))

    def _reading_with(self, **settings: Any) -> Self:
        """Return a copy that reads otherwise, and shares what is costly to make."""
        changed = copy(self)
        vars(changed).update({name: getattr(self, name) for name in self.shared_with_copies})
        vars(changed).update(settings)
        return changed

    def outdated(self, reading: Reading) -> Mask:
        return self.prepared(reading.requests) != reading.inputs

    def exportable(self) -> "TokenEncoder":
        if self.max_windows > 1:
            raise InputError("a model that reads texts in windows (max_windows) cannot be exported")
        return self

    def reading_facts(self, config: Config) -> dict[str, Any]:
        """Describe how it reads, for `info`. A pinned commit is in `revision`, not in `name`."""
        return {
            "name": config.encoder.removesuffix(f"@{self.revision}"),
            "revision": self.revision,
            "max_tokens": self.max_tokens,
            "prefix": self.prefix,
            "max_windows": self.max_windows,
            "mends_typos": self.spelling is not None,
        }

    def saved_reading(self) -> tuple[dict[str, Any], dict[str, Weights]]:
        """Return the settings and the weights that `loaded_reading` needs."""
        settings = {"max_tokens": self.max_tokens, "words": self.spelling and self.spelling.words}
        return settings, {"gate": self.gate.to_arrays() if self.gate else {}}


def loaded_reading(saved: Saved, config: Config) -> dict[str, Any]:
    """Return the arguments that make an encoder read as the saved one did."""
    words = saved.settings.get("words")
    return {
        "tokenizer_json": saved.tokenizer_json,
        "max_tokens": saved.settings["max_tokens"],
        "whole": config.detectors.ngrams,
        "clean": config.clean,
        "gate": Gate.from_arrays(saved.weights.get("gate", {})),
        "max_windows": config.max_windows,
        "spelling": None if words is None else Spelling(tuple(words)),
    }


def token_sets(encoder: TokenEncoder, reading: Reading) -> sparse.csr_array:
    """Return a matrix of texts by vocabulary, with 1 where a text has a token.

    The special tokens at a text's two ends do not count.
    """
    inner = [ids[1:-1] for ids in reading.tokens]
    starts = np.cumsum([0, *map(len, inner)])
    columns = np.concatenate([*inner, np.empty(0, int)])
    shape = len(inner), encoder.vocabulary
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=shape)
    counts.sum_duplicates()
    return counts.sign()
