"""The encoder of texts, and the functions that run token ids through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from jnovelty.core.config import Config, Precision, TuneLayers
from jnovelty.core.errors import InputError
from jnovelty.core.rows import Embeddings, Reading
from jnovelty.encoders import batching, bert, cnn, modern
from jnovelty.encoders.base import Saved
from jnovelty.encoders.bert import Layout, Pooling, Weights
from jnovelty.runtime import devices, progress
from jnovelty.text.reader import Sequences, TextReader, tokenize
from jnovelty.text.spelling import Spelling

Shape: TypeAlias = bert.Architecture | modern.Architecture | cnn.Architecture

apply_block = jax.jit(
    lambda shape, compute, *inputs: shape.apply(*inputs, compute=compute), static_argnums=(0, 1)
)
_pool = jax.jit(bert.pool, static_argnums=(2, 3))


FAMILIES = {"bert": bert.Architecture, "modernbert": modern.Architecture, "cnn": cnn.Architecture}


@dataclass(frozen=True, eq=False)
class TextEncoder(TextReader):
    """`tuned` overlays `pretrained` block by block, so that `retrain` can start afresh offline."""

    shape: Shape
    pooling: Pooling
    revision: str | None
    pretrained: Weights
    tuned: Weights
    precision: Precision = "float32"

    kind: ClassVar[str] = "text"
    takes: ClassVar[str] = "texts"
    offers: ClassVar[tuple[str, ...]] = ("texts", "tokens", "ngrams", "shifted", "names")

    @property
    def is_tuned(self) -> bool:
        return bool(self.tuned)

    @cached_property
    def placed(self) -> dict[Any, Weights]:
        return devices.OnEach(self.pretrained | self.tuned)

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
        """Describe the encoder for `info`. A pinned commit is in `revision`, not in `name`."""
        return {
            "encoder": {
                "name": config.encoder.removesuffix(f"@{self.revision}"),
                "revision": self.revision,
                "max_tokens": self.max_tokens,
                "pooling": self.pooling,
                "prefix": self.prefix,
                "max_windows": self.max_windows,
                "mends_typos": self.spelling is not None,
                "tuned": [block for block in self.shape.blocks if block in self.tuned],
            }
        }

    def save(self) -> Saved:
        settings = {
            "family": next(name for name, own in FAMILIES.items() if isinstance(self.shape, own)),
            "shape": asdict(self.shape),
            "max_tokens": self.max_tokens,
            "pooling": self.pooling,
            "prefix": self.prefix,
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
            max_windows=config.max_windows,
            spelling=None if words is None else Spelling(tuple(words)),
            **settings,
        )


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


def batch_tokens() -> int:
    return batching.CPU_TOKENS if devices.on_cpu() else batching.ACCELERATOR_TOKENS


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

    plans = batching.pack(list(map(len, sequences)), batch_tokens())
    with progress.bar("encoding", len(sequences), "text") as bar:
        for done in devices.spread(work, plans):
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
    if not blocks:
        return encoder.over_windows(sequences, partial(_embed, encoder, encoder.shape.blocks))
    return _embed(encoder, blocks, sequences)


def _embed(
    encoder: TextEncoder, blocks: Sequence[str], sequences: Sequences
) -> Float[np.ndarray, "texts width"]:

    def read(x: Float[Array, "rows tokens width"], layout: Layout, texts: int) -> np.ndarray:
        most = layout.segments.size // 2  # a text has at least [CLS] and [SEP]
        most = most if devices.on_cpu() else batching.bucket(texts)  # less to copy back
        dense = encoder.placed[x.device][encoder.shape.blocks[-1]].get(bert.DENSE)
        return np.asarray(_pool(x, layout, most, encoder.pooling, dense))[:texts]

    embeddings = np.empty((len(sequences), encoder.shape.outputs), np.float32)
    for index, vector in _run(encoder, sequences, blocks, read):
        embeddings[index] = vector
    return embeddings
