"""The encoder of texts, and the functions that run token ids through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped
from scipy import sparse
from tokenizers import Tokenizer

from jnovelty import devices, progress
from jnovelty.core.config import Config, Precision, TuneLayers
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, as_inputs, check_kind, fingerprints, plain
from jnovelty.core.rows import Embeddings, Reading
from jnovelty.encoders import batching, bert, cnn
from jnovelty.encoders.base import Saved
from jnovelty.encoders.batching import Sequences
from jnovelty.encoders.bert import Layout, Pooling, Weights
from jnovelty.encoders.cleaning import cleaned
from jnovelty.encoders.spelling import Spelling

Shape: TypeAlias = bert.Architecture | cnn.Architecture

# WordPiece gives up on words over 100 characters, so more than this cannot fill the token limit.
_CHARACTERS_PER_TOKEN = 128
_TOKENIZE_AT_ONCE = 1024
_UNKNOWN = ("[UNK]", "<unk>")

apply_block = jax.jit(
    lambda shape, compute, *inputs: shape.apply(*inputs, compute=compute), static_argnums=(0, 1)
)
_pool = jax.jit(bert.pool, static_argnums=(2, 3))


FAMILIES = {"bert": bert.Architecture, "cnn": cnn.Architecture}


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """`tuned` overlays `pretrained` block by block, so that `retrain` can start afresh offline."""

    shape: Shape
    tokenizer_json: str
    max_tokens: int
    pooling: Pooling
    revision: str | None
    pretrained: Weights
    tuned: Weights
    precision: Precision = "float32"
    whole: bool = False  # n-grams are read too, so equal tokens do not make two texts copies
    clean: tuple[str, ...] = ()
    spelling: Spelling | None = None  # None if typos are left as they are

    kind: ClassVar[str] = "text"
    takes: ClassVar[str] = "texts"
    offers: ClassVar[tuple[str, ...]] = ("texts", "tokens", "ngrams", "shifted", "names")

    @property
    def is_tuned(self) -> bool:
        return bool(self.tuned)

    @cached_property
    def placed(self) -> dict[Any, Weights]:
        return devices.OnEach(self.pretrained | self.tuned)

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

    def respelled(self, spelling: Spelling | None) -> Self:
        """A copy, that shares the tokenizer and the weights on their devices."""
        shared = {"placed": self.placed, "tokenizer": self.tokenizer}
        vars(other := copy(self)).update(shared, spelling=spelling)
        return other

    def embed(self, reading: Reading) -> Embeddings:
        return embed(self, reading.tokens)

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        return embed(self, tokenize(self, texts).ids)

    def retuned(self, tuned: Weights) -> "TextEncoder":
        """Of this very class, so that a cache of the old embeddings stays behind."""
        own = {field.name: getattr(self, field.name) for field in fields(TextEncoder)}
        return replace(TextEncoder(**own), tuned=tuned)

    def facts(self, config: Config) -> dict[str, Any]:
        own = {"name": config.encoder, "revision": self.revision, "max_tokens": self.max_tokens}
        own["mends_typos"] = self.spelling is not None
        return {"encoder": own | {"tuned": [b for b in self.shape.blocks if b in self.tuned]}}

    def save(self) -> Saved:
        settings = {
            "family": next(name for name, own in FAMILIES.items() if isinstance(self.shape, own)),
            "shape": asdict(self.shape),
            "max_tokens": self.max_tokens,
            "pooling": self.pooling,
            "revision": self.revision,
            "words": self.spelling and self.spelling.words,
        }
        weights = {"pretrained": self.pretrained, "tuned": self.tuned}
        return Saved(settings, weights, self.tokenizer_json)

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        settings = dict(saved.settings)
        words = settings.pop("words", None)
        return cls(
            shape=FAMILIES[settings.pop("family")](**settings.pop("shape")),
            tokenizer_json=saved.tokenizer_json,
            pretrained=saved.weights["pretrained"],
            tuned=saved.weights.get("tuned", {}),
            precision=config.precision,
            whole=config.detectors.ngrams,
            clean=config.clean,
            spelling=None if words is None else Spelling(tuple(words)),
            **settings,
        )


class Tokens(NamedTuple):
    ids: list[Int[np.ndarray, " length"]]
    truncated: Bool[np.ndarray, " texts"]
    blank: Bool[np.ndarray, " texts"]  # no token that the encoder knows


def tokenize(encoder: TextEncoder, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> Tokens:
    tokenizer, most = encoder.tokenizer, _CHARACTERS_PER_TOKEN * encoder.max_tokens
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


def token_sets(encoder: TextEncoder, reading: Reading) -> sparse.csr_array:
    """Texts by vocabulary: 1 where a text has a token, the two at its ends aside."""
    inner = [ids[1:-1] for ids in reading.tokens]
    starts, columns = np.cumsum([0, *map(len, inner)]), np.concatenate([*inner, np.empty(0, int)])
    shape = len(inner), encoder.shape.vocabulary
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=shape)
    counts.sum_duplicates()
    return counts.sign()


def check_tuning(shape: Shape, tune_layers: TuneLayers) -> None:
    if isinstance(shape, cnn.Architecture) and not tune_layers:
        raise InputError("a CNN starts untrained. Set tune_layers to 1, or to 'all'")
    if tune_layers != "all" and tune_layers > shape.layers:
        raise InputError(
            f"cannot tune {tune_layers} layers of an encoder that has {shape.layers}. "
            "Give fewer, or 'all'"
        )


def split_blocks(shape: Shape, tune_layers: TuneLayers) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the frozen blocks, and of the tuned ones above them."""
    cut = 0 if tune_layers == "all" else len(shape.blocks) - tune_layers
    return shape.blocks[:cut], shape.blocks[cut:]


def _run(
    encoder: TextEncoder,
    sequences: Sequences,
    blocks: Sequence[str],
    read: Callable[[Float[Array, "rows tokens width"], Layout, int], Iterable[np.ndarray]],
) -> Iterator[tuple[int, Float[np.ndarray, "..."]]]:
    """Each sequence's index, and what `read` makes of its states, given the texts in a batch."""
    if not len(sequences):
        return
    weights, compute = encoder.placed, devices.compute(encoder.precision)

    def work(device: Any, plan: batching.Plan) -> list[tuple[int, np.ndarray]]:
        x, layout = jax.device_put(batching.assemble(plan, sequences), device)
        for block in blocks:  # all layers share one compiled function for each batch shape
            x = apply_block(encoder.shape, compute, weights[device][block], x, layout)
        return list(zip(plan.members, read(x, layout, len(plan.members)), strict=True))

    size = batching.CPU_TOKENS if devices.on_cpu() else batching.ACCELERATOR_TOKENS
    with progress.bar("encoding", len(sequences), "text") as bar:
        for done in devices.spread(work, batching.pack(list(map(len, sequences)), size)):
            yield from done
            bar.update(len(done))


def hidden_states(
    encoder: TextEncoder, sequences: Sequences, blocks: Sequence[str]
) -> list[Float[np.ndarray, "length width"]]:
    """Each text's token states after `blocks`."""

    def read(x: Float[Array, "rows tokens width"], layout: Layout, texts: int) -> list[np.ndarray]:
        hidden, segments = np.asarray(x), np.asarray(layout.segments)
        return [hidden[segments == at] for at in range(texts)]

    states = dict(_run(encoder, sequences, blocks, read))
    return [states[index] for index in range(len(sequences))]


def embed(
    encoder: TextEncoder, sequences: Sequences, blocks: Sequence[str] | None = None
) -> Float[np.ndarray, "texts width"]:
    """Unit-length embeddings, from token ids or from the states that enter `blocks`."""

    def read(x: Float[Array, "rows tokens width"], layout: Layout, texts: int) -> np.ndarray:
        most = layout.segments.size // 2  # a text has at least [CLS] and [SEP]
        most = most if devices.on_cpu() else batching.bucket(texts)  # less to copy back
        return np.asarray(_pool(x, layout, most, encoder.pooling))[:texts]

    embeddings = np.empty((len(sequences), encoder.shape.width), np.float32)
    for index, vector in _run(encoder, sequences, blocks or encoder.shape.blocks, read):
        embeddings[index] = vector
    return embeddings
