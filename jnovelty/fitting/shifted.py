"""The texts of ODIST's extra class, for a model's rows."""

import json

import numpy as np
from jaxtyping import Int

import jnovelty
from jnovelty.core.config import ShiftConfig
from jnovelty.core.errors import counted
from jnovelty.core.inputs import fingerprints
from jnovelty.core.notices import notify
from jnovelty.core.rows import Embeddings, Mask, Reading
from jnovelty.encoders.pretrained import file_digests
from jnovelty.encoders.shifts import shifter
from jnovelty.encoders.text import TextEncoder, embed
from jnovelty.fitting.state import ModelState
from jnovelty.runtime import user_cache
from jnovelty.text.reader import tokenize

_TOO_FEW = 0.05  # fewer shifts than this for each source text bring a notice


def shifted_embeddings(model: ModelState) -> Embeddings:
    """Embed the shifted texts of the examples that the model is trained on."""
    encoder = model.encoder.tunable()
    trained = ~model.examples.held_out
    return embed(encoder, shifted_ids(encoder, model.config.shifts, model.examples, trained))


def shifted_ids(
    encoder: TextEncoder, settings: ShiftConfig, rows: Reading, chosen: Mask
) -> list[Int[np.ndarray, " length"]]:
    """Return the tokens of the chosen rows' shifted texts.

    They are distinct, none is a copy of a row, and they are no more than the texts they came from.
    """
    sources = sorted(set(rows.inputs[chosen]))
    ids = tokenize(encoder, _shifted_texts(settings, sources)).ids
    keys, first = np.unique(fingerprints(ids), return_index=True)
    usable = first[~np.isin(keys, fingerprints(rows.tokens))]
    if len(usable) < _TOO_FEW * len(sources):
        notify(
            "few-shifts",
            f"odist's extra class has only {counted(len(usable), 'shifted text')}, from "
            f"{len(sources):,}. In the config, raise shifts.per_text or set shifts.judge to null",
        )
    # They are in the order of their hashes, so the first ones are a fair sample.
    return [ids[shift] for shift in usable[: len(sources)]]


def _shifted_texts(settings: ShiftConfig, sources: list[str]) -> list[str]:
    """Generate the shifts of all the sources, or read them from the user's cache."""
    model_digests = [file_digests(name) for name in (settings.filler, settings.judge) if name]
    recipe = json.dumps([jnovelty.__version__, settings.model_dump(), model_digests])
    by_source = user_cache.generated(recipe, sources, shifter(settings))
    return [text for shifts in by_source for text in shifts]
