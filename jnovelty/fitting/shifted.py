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

_TOO_FEW = 0.05  # shifts for each source


def shifted_embeddings(model: ModelState) -> Embeddings:
    """Embed the shifted texts of the examples that the model is trained on."""
    encoder, examples = model.encoder.tunable(), model.examples
    return embed(encoder, shifted_ids(encoder, model.config.shifts, examples, ~examples.held_out))


def shifted_ids(
    encoder: TextEncoder, settings: ShiftConfig, rows: Reading, chosen: Mask
) -> list[Int[np.ndarray, " length"]]:
    """The tokens of the chosen rows' shifts: distinct, no copy of a row, and no more than rows."""
    sources = sorted(set(rows.inputs[chosen]))
    folders = [file_digests(name) for name in (settings.filler, settings.judge) if name]
    recipe = json.dumps([jnovelty.__version__, settings.model_dump(), folders])
    made = user_cache.generated(recipe, sources, shifter(settings))
    ids = tokenize(encoder, [text for own in made for text in own]).ids
    keys, first = np.unique(fingerprints(ids), return_index=True)
    new = first[~np.isin(keys, fingerprints(rows.tokens))]
    if len(new) < _TOO_FEW * len(sources):
        notify(
            "few-shifts",
            f"odist's extra class has only {counted(len(new), 'shifted text')}, from "
            f"{len(sources):,}. In the config, raise shifts.per_text or set shifts.judge to null",
        )
    return [ids[at] for at in new[: len(sources)]]  # in the order of their hashes, so a fair sample
