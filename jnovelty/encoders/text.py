"""The encoder of texts, and the functions that run token ids through it."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float

from jnovelty.core.config import USUAL_TOKENS, Config, Precision, TuneLayers
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Embeddings, Keys, Reading
from jnovelty.encoders import batching, bert, cnn, modern
from jnovelty.encoders.base import Saved
from jnovelty.encoders.bert import Layout, Pooling, Weights
from jnovelty.encoders.tokens import TokenEncoder, loaded_reading
from jnovelty.runtime import devices, progress
from jnovelty.text.reader import Sequences

Shape: TypeAlias = bert.Architecture | modern.Architecture | cnn.Architecture
States: TypeAlias = Float[Array, "rows tokens width"]  # of a packed batch

apply_block = jax.jit(
    lambda shape, compute, *inputs: shape.apply(*inputs, compute=compute), static_argnums=(0, 1)
)
_pool = jax.jit(bert.pool, static_argnums=(2, 3))


FAMILIES = {"bert": bert.Architecture, "modernbert": modern.Architecture, "cnn": cnn.Architecture}


@dataclass(frozen=True, eq=False)
class TextEncoder(TokenEncoder):
    """A transformer or a CNN on token ids.

    `tuned` overlays `pretrained` block by block, so that `retrain` can start afresh offline.
    """

    shape: Shape
    pooling: Pooling
    pretrained: Weights
    tuned: Weights
    precision: Precision = "float32"

    kind: ClassVar[str] = "text"
    offers: ClassVar[tuple[str, ...]] = (
        "texts",
        "tokens",
        "token_maxima",
        "ngrams",
        "shifted",
        "names",
    )
    can_tune: ClassVar[bool] = True
    shared_with_copies: ClassVar[tuple[str, ...]] = ("tokenizer", "placed")

    @classmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        """Load the config's checkpoint. A CNN takes only its word vectors."""
        from jnovelty.encoders.pretrained import load_encoder  # which imports this module

        encoder = load_encoder(config.encoder, config.max_tokens, config.pooling, config.prefix)
        if config.network == "cnn":
            [words] = jax.tree.leaves(encoder.pretrained["embeddings"]["words"])
            shape, weights = cnn.untrained(words)
            limit = config.max_tokens or USUAL_TOKENS
            encoder = replace(encoder, shape=shape, pretrained=weights, max_tokens=limit)
        return cls(**encoder.settings()).restarted(config)

    def restarted(self, config: Config) -> Self:
        self.check_tuning(config.tune_layers)
        return replace(self.reading_as(config), tuned={}, precision=config.precision)

    @property
    def vocabulary(self) -> int:
        return self.shape.vocabulary

    def settings(self) -> dict[str, Any]:
        """Return the arguments that make a plain `TextEncoder` like this one."""
        return {field.name: getattr(self, field.name) for field in fields(TextEncoder)}

    @cached_property
    def placed(self) -> dict[Any, Weights]:
        """The weights in use, on each device."""
        return devices.OnEach(self.pretrained | self.tuned)

    @cached_property
    def token_centre(self) -> Float[np.ndarray, " width"]:
        """What `token_maxima` subtracts from each token's state."""
        from jnovelty.encoders.token_maxima import centre  # which imports this module

        return centre(self)

    def embed(self, reading: Reading) -> Embeddings:
        return embed(self, reading.tokens)

    def embed_tokens(self, tokens: Sequences) -> Embeddings:
        return embed(self, tokens)

    def feature(self, name: str, reading: Reading) -> Any:
        from jnovelty.encoders.token_maxima import token_maxima  # which imports this module

        if name == "token_maxima":
            return token_maxima(self, reading.tokens)
        return super().feature(name, reading)

    def knowing(self, copies: Keys, embeddings: Embeddings) -> "TextEncoder":
        from jnovelty.encoders.cached import CachedTextEncoder  # which imports this module

        known = dict(zip(copies.tolist(), embeddings, strict=True))
        return CachedTextEncoder(**self.settings(), known=known)

    def tuned_weights(self) -> Weights:
        return self.tuned

    def check_tuning(self, tune_layers: TuneLayers) -> None:
        if isinstance(self.shape, cnn.Architecture) and not tune_layers:
            raise InputError("a CNN starts untrained. Set tune_layers to 1, or to 'all'")
        if isinstance(tune_layers, int) and tune_layers > self.shape.layers:
            raise InputError(
                f"cannot tune {tune_layers} layers of an encoder that has {self.shape.layers}. "
                "Give fewer, or 'all'"
            )

    def tunable(self) -> "TextEncoder":
        return self

    def retuned(self, tuned: Weights) -> "TextEncoder":
        """Return the encoder with other tuned blocks, and with no cache of the old embeddings."""
        return replace(TextEncoder(**self.settings()), tuned=tuned)

    def exportable(self) -> TokenEncoder:
        if not isinstance(self.shape, bert.Architecture):
            raise InputError(
                f"a {self.family} cannot be exported, "
                "only BERT, (XLM-)RoBERTa, DistilBERT and MPNet"
            )
        return super().exportable()

    def warm_up(self, done: Hashable = None) -> Hashable:
        compiled_for = self.shape, self.max_tokens, self.pooling, self.precision
        if compiled_for != done:
            blocks = _one_of_each_kind(self)
            for lengths in batching.of_every_shape(self.max_tokens, batch_tokens()):
                embed(self, [np.zeros(length, np.int32) for length in lengths], blocks)
        self.embed_texts(["and its tokenizer and weights are loaded"])
        self.read(np.array(["<p>So is its gate.</p><p>Thank you.</p>"], object))
        return compiled_for

    @property
    def family(self) -> str:
        """The name of its architecture in `FAMILIES`."""
        return next(name for name, family in FAMILIES.items() if isinstance(self.shape, family))

    @classmethod
    def can_load(cls, settings: dict[str, Any]) -> bool:
        return settings["family"] in FAMILIES

    def facts(self, config: Config) -> dict[str, Any]:
        tuned = [block for block in self.shape.blocks if block in self.tuned]
        return {"encoder": self.reading_facts(config) | {"pooling": self.pooling, "tuned": tuned}}

    def save(self) -> Saved:
        settings, weights = self.saved_reading()
        settings |= {
            "family": self.family,
            "shape": asdict(self.shape),
            "pooling": self.pooling,
            "prefix": self.prefix,
            "revision": self.revision,
        }
        weights |= {"pretrained": self.pretrained, "tuned": self.tuned}
        return Saved(settings, weights, self.tokenizer_json)

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        settings = saved.settings
        return cls(
            **loaded_reading(saved, config),
            shape=FAMILIES[settings["family"]](**settings["shape"]),
            pooling=settings["pooling"],
            prefix=settings.get("prefix", ""),
            revision=settings["revision"],
            pretrained=saved.weights["pretrained"],
            tuned=saved.weights.get("tuned", {}),
            precision=config.precision,
        )


def split_blocks(shape: Shape, tune_layers: TuneLayers) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of the frozen blocks, and of the tuned ones above them."""
    if tune_layers == "all":
        return (), shape.blocks
    if isinstance(tune_layers, str):
        tune_layers = math.ceil(shape.layers * int(tune_layers.removesuffix("%")) / 100)
    cut = len(shape.blocks) - tune_layers
    return shape.blocks[:cut], shape.blocks[cut:]


def _one_of_each_kind(encoder: TextEncoder) -> list[str]:
    """Name the blocks that need a program of their own. The others have weights of their shapes."""
    weights = encoder.pretrained | encoder.tuned
    first_blocks: dict[str, str] = {}
    for block in encoder.shape.blocks:
        first_blocks.setdefault(str(jax.tree.map(jax.typeof, weights[block])), block)
    return list(first_blocks.values())


def batch_tokens() -> int:
    """Return the number of tokens that one batch holds on this device."""
    return batching.CPU_TOKENS if devices.on_cpu() else batching.ACCELERATOR_TOKENS


def embed(
    encoder: TextEncoder, sequences: Sequences, blocks: Sequence[str] | None = None
) -> Float[np.ndarray, "texts width"]:
    """Return unit-length embeddings of token ids, or of the states that enter `blocks`."""
    if not blocks:
        return encoder.over_windows(sequences, partial(_embed, encoder, encoder.shape.blocks))
    return _embed(encoder, blocks, sequences)


def hidden_states(
    encoder: TextEncoder, sequences: Sequences, blocks: Sequence[str]
) -> list[Float[np.ndarray, "length width"]]:
    """Return each text's token states after `blocks`."""

    def split(states: States, layout: Layout, texts: int) -> list[np.ndarray]:
        on_host, segments = np.asarray(states), np.asarray(layout.segments)
        return [on_host[segments == text] for text in range(texts)]

    by_index = dict(_run(encoder, sequences, blocks, split))
    return [by_index[index] for index in range(len(sequences))]


def _embed(
    encoder: TextEncoder, blocks: Sequence[str], sequences: Sequences
) -> Float[np.ndarray, "texts width"]:
    def pool(states: States, layout: Layout, texts: int) -> np.ndarray:
        # On the CPU, one program serves any number of texts, each with at least [CLS] and [SEP].
        # An accelerator gains more by having less to copy back.
        most_texts = layout.segments.size // 2 if devices.on_cpu() else batching.bucket(texts)
        dense = encoder.placed[states.device][encoder.shape.blocks[-1]].get(bert.DENSE)
        return np.asarray(_pool(states, layout, most_texts, encoder.pooling, dense))[:texts]

    embeddings = np.empty((len(sequences), encoder.shape.outputs), np.float32)
    for index, vector in _run(encoder, sequences, blocks, pool):
        embeddings[index] = vector
    return embeddings


def _run(
    encoder: TextEncoder,
    sequences: Sequences,
    blocks: Sequence[str],
    results_of: Callable[[States, Layout, int], Iterable[np.ndarray]],
) -> Iterator[tuple[int, Float[np.ndarray, "..."]]]:
    """Run packed batches through the blocks, and yield each sequence's index with its result.

    `results_of` turns a batch's states into one result for each of its texts.
    """
    if not len(sequences):
        return
    weights, compute = encoder.placed, devices.compute(encoder.precision)

    def run_batch(device: Any, plan: batching.Plan) -> list[tuple[int, np.ndarray]]:
        states, layout = jax.device_put(batching.assemble(plan, sequences), device)
        for block in blocks:  # all layers share one compiled function for each batch shape
            states = apply_block(encoder.shape, compute, weights[device][block], states, layout)
        return list(zip(plan.members, results_of(states, layout, len(plan.members)), strict=True))

    plans = batching.pack(list(map(len, sequences)), batch_tokens())
    with progress.bar("encoding", len(sequences), "text") as bar:
        for results in devices.spread(run_batch, plans):
            yield from results
            bar.update(len(results))
