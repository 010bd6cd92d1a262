"""The static encoder: a table of one vector a token, which learns from a transformer."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int

import jnovelty
from jnovelty.core.config import USUAL_TOKENS, Config
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Embeddings, Encoded, Keys, Reading, unit
from jnovelty.encoders import static_checkpoint
from jnovelty.encoders.base import Saved
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.encoders.tokens import TokenEncoder, loaded_reading
from jnovelty.runtime import files, user_cache
from jnovelty.text import bundle
from jnovelty.text.static_reader import StaticReader, TokenVectors, pooled

_KEPT_TABLES = 2  # in the cache, each of one teacher


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticEncoder(StaticReader, TokenEncoder):
    """A table in three stages, of which each is stored once. `table` is the latest."""

    teacher: TextEncoder | None  # None for a model2vec checkpoint, whose table teaches
    plain: TokenVectors  # in float16. It has seen none of the user's texts
    trained: Weights  # the "table" after training, and the "projection" to its width
    refitted: Weights  # the "vectors" of the "tokens" that later rows have changed

    kind: ClassVar[str] = "static"
    offers: ClassVar[tuple[str, ...]] = ("texts", "tokens", "ngrams", "names")
    shared_with_copies: ClassVar[tuple[str, ...]] = ("runtime",)

    @classmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        """Read a model2vec checkpoint's table, or make one from a transformer."""
        teacher = None
        if static_checkpoint.is_static(config.encoder):
            plain, tokenizer_json, revision = static_checkpoint.load(config.encoder)
            max_tokens = config.max_tokens or USUAL_TOKENS
        else:
            teacher = TextEncoder.create(config, inputs)
            plain, tokenizer_json = _kept_tokens_alone(teacher), teacher.tokenizer_json
            revision, max_tokens = teacher.revision, teacher.max_tokens
        frame = static_checkpoint.frame_of(tokenizer_json)
        plain[static_checkpoint.meaningless_tokens(tokenizer_json)] = 0
        plain = (plain / np.median(np.linalg.norm(plain, axis=1)).clip(1e-9)).astype(np.float16)
        encoder = cls(
            tokenizer_json=tokenizer_json,
            max_tokens=max_tokens,
            frame=frame,
            revision=revision,
            teacher=teacher,
            plain=plain,
            trained={},
            refitted={},
            table=plain,
        )
        return encoder.restarted(config)

    def restarted(self, config: Config) -> Self:
        self.check_tuning(config.tune_layers)
        return self.reading_as(config).retrained({})

    @property
    def static(self) -> "StaticEncoder":
        return self

    @property
    def vocabulary(self) -> int:
        return len(self.plain)

    def embed(self, reading: Reading) -> Embeddings:
        return self.embed_tokens(reading.tokens)

    def refreshed(self, given: Encoded) -> Encoded:
        return replace(given, embeddings=self.embed(given))

    def teacher_embeddings(self, texts: Sequence[str]) -> Embeddings:
        """Embed prepared texts as the table should, before its projection."""
        if self.teacher:
            return self.teacher.embed_texts(texts)
        return pooled(self.plain.astype(np.float32), self.tokenize(texts).ids)

    def retrained(self, trained: Weights) -> Self:
        """Return the encoder with another trained table, or with none."""
        return replace(self, trained=trained, refitted={}, table=_latest(self.plain, trained, {}))

    def with_vectors(
        self, tokens: Int[np.ndarray, " some"], vectors: Float[np.ndarray, "some width"]
    ) -> Self:
        """Return the encoder with other vectors for some tokens."""
        table = self.table.copy()
        table[tokens] = vectors
        changed = np.union1d(self.refitted.get("tokens", tokens), tokens).astype(np.int32)
        return replace(self, refitted={"tokens": changed, "vectors": table[changed]}, table=table)

    def tuned_weights(self) -> Weights:
        return self.trained | self.refitted

    def knowing(self, copies: Keys, embeddings: Embeddings) -> Self:
        """Let the teacher remember what it embeds. The table is quicker than any cache."""
        teacher = self.teacher and self.teacher.knowing(copies[:0], embeddings[:0])
        return replace(self, teacher=teacher)

    def config_as_used(self, config: Config) -> Config:
        used = self.teacher.config_as_used if self.teacher else super().config_as_used
        return used(config)

    def facts(self, config: Config) -> dict[str, Any]:
        tuned = ["table"] if self.trained else []
        return {"encoder": self.reading_facts(config) | {"pooling": "mean", "tuned": tuned}}

    def save(self) -> Saved:
        teacher = self.teacher and self.teacher.save()
        settings, weights = self.saved_reading()
        settings |= {
            "frame": self.frame,
            "revision": self.revision,
            "teacher": teacher and teacher.settings,
        }
        weights |= {
            "pretrained": teacher.weights["pretrained"] if teacher else {},
            "plain": {"table": self.plain},
            "trained": self.trained,
            "refitted": self.refitted,
        }
        return Saved(settings, weights, self.tokenizer_json)

    @classmethod
    def can_load(cls, settings: dict[str, Any]) -> bool:
        return not settings["teacher"] or TextEncoder.can_load(settings["teacher"])

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        settings, weights = saved.settings, saved.weights
        teacher = None
        if settings["teacher"]:
            of_teacher = {"pretrained": weights["pretrained"]}
            teacher = TextEncoder.load(
                Saved(settings["teacher"], of_teacher, saved.tokenizer_json), config
            )
        plain = weights["plain"]["table"]
        trained, refitted = weights.get("trained", {}), weights.get("refitted", {})
        return cls(
            **loaded_reading(saved, config),
            frame=tuple(settings["frame"]),
            revision=settings["revision"],
            teacher=teacher,
            plain=plain,
            trained=trained,
            refitted=refitted,
            table=_latest(plain, trained, refitted),
        )


def _latest(plain: TokenVectors, trained: Weights, refitted: Weights) -> TokenVectors:
    """Put the table in use together from its stages."""
    table = np.array(trained.get("table", plain), np.float32)
    if refitted:
        table[refitted["tokens"]] = refitted["vectors"]
    return table


def _kept_tokens_alone(teacher: TextEncoder) -> TokenVectors:
    """Return `_tokens_alone` from the user's cache, if a commit of the hub names the weights."""
    if teacher.revision is None:
        return _tokens_alone(teacher)
    settings = teacher.pooling, teacher.prefix, teacher.precision, bundle.load().checksum
    digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
    path = user_cache.root() / "tokens" / f"{teacher.revision}-{digest}-{jnovelty.__version__}.npz"
    arrays = files.read_sealed(path)
    if not arrays:
        arrays = {"vectors": _tokens_alone(teacher)}
        user_cache.keep(path, arrays, _KEPT_TABLES)
    return np.array(arrays["vectors"])


def _tokens_alone(teacher: TextEncoder) -> TokenVectors:
    """Embed each token as a text of its own. A token that many texts have gets a shorter vector."""
    [empty] = teacher.tokenize([""]).ids
    alone = np.tile(np.insert(empty, -1, 0), (teacher.vocabulary, 1))
    alone[:, -2] = np.arange(teacher.vocabulary)
    embeddings = teacher.embed_tokens(alone)

    texts = teacher.tokenize(bundle.load().texts).ids
    text_counts = np.bincount(np.concatenate([*map(np.unique, texts)]), minlength=len(alone))
    rarity = 1 + np.log((1 + len(texts)) / (1 + text_counts), dtype=np.float32)
    return unit(embeddings - embeddings.mean(axis=0)) * rarity[:, None]
