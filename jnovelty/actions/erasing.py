"""Choosing the rows that `forget` removes by their texts, and keeping erased texts out."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from jnovelty.core.erasure import CAPTURED_CHARACTERS, Digests
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.inputs import Inputs, Labelled, are_texts, ids_of, text_ids
from jnovelty.core.notices import notify
from jnovelty.core.rows import Keys, Mask, spelled_id
from jnovelty.fitting import duplicates
from jnovelty.fitting.state import Parts

_SAME_TEXT = "Only the very same text is forgotten: `rows` lists the model's own spellings"
_LISTED_ROWS = 50


# It gives the rows of a model's kept versions and rescue files. That reads the whole folder, so it
# is called only where the model itself cannot tell.
RowsElsewhere: TypeAlias = Callable[[], list[Labelled]]


def without_erased(rows: Labelled, erased: Digests) -> Labelled:
    """Leave out the rows whose text is erased, and count them in a notice."""
    is_erased = erased.contains(ids_of(rows.inputs))
    if is_erased.any() and is_erased.all():
        raise InputError(
            f"{rows.source}: every text was erased from the model, and stays out. "
            "Only `accommodate --restore-erased` brings one back"
        )
    return rows.without(is_erased, "whose text was erased from the model")


def ids_with_cut_copies(inputs: Inputs) -> Keys:
    """Return the inputs' ids, and then the ids that they have once a capture has cut them."""
    ids = ids_of(inputs)
    if not are_texts(inputs):
        return np.append(ids, ids)
    return np.append(ids, text_ids(text[:CAPTURED_CHARACTERS] for text in inputs))


def matching(parts: Parts, inputs: Inputs, going_anyway: Mask) -> Mask:
    """Find the model's rows that are the given inputs, and tell of those that are only alike."""
    rows, given = parts.all_rows, parts.encoder.read(inputs)
    found = np.isin(rows.ids, ids_with_cut_copies(inputs))
    alike = np.isin(rows.copies, given.copies) | duplicates.much_like(rows.inputs, given.inputs)
    kept_ids = np.unique(rows.ids[alike & ~found & ~going_anyway]).tolist()
    if kept_ids:
        notify(
            "alike",
            f"the model keeps {counted(len(kept_ids), 'text')} much like these "
            f"(id {listing(map(spelled_id, kept_ids))}). {_SAME_TEXT}",
        )
    return found


def check_held(parts: Parts, inputs: Inputs, others_go: bool) -> None:
    """Count the inputs that the model lacks, and refuse a `forget` that would do nothing."""
    held = _either(np.isin(ids_with_cut_copies(inputs), parts.all_rows.ids))
    if not (held.any() or others_go):
        raise InputError(f"the model has none of these texts. {_SAME_TEXT}")
    if not held.all():
        notify(
            "absent", f"the model lacks {(~held).sum():,} of the {len(held):,} texts. {_SAME_TEXT}"
        )


def check_purgeable(parts: Parts, inputs: Inputs, elsewhere: RowsElsewhere) -> None:
    """Refuse to purge a text that the model never had, such as a mistyped one.

    It would pass for erased while the real text stays, and would cost the earlier versions.
    """
    ids = ids_with_cut_copies(inputs)
    had = np.isin(ids, parts.all_rows.ids) | parts.erased.contains(ids)
    for withdrawn in parts.withdrawn_since_purge.values():
        had |= withdrawn.contains(ids)
    if not _either(had).all():
        for rows in elsewhere():
            had |= np.isin(ids, ids_of(rows.inputs))
    had = _either(had)
    if had.all():
        return
    outcome = (
        "Nothing is deleted, and a server's capture may still hold such a text: delete its row "
        f"in that file. {_SAME_TEXT}"
    )
    if not had.any():
        raise InputError(f"the model has none of these texts, in any version. {outcome}")
    places = np.arange(1, len(had) + 1)
    if had.mean() < 0.5:
        which = f"Keep only those that it had: number {listing(places[had].tolist(), _LISTED_ROWS)}"
    else:
        which = f"Mend or remove number {listing(places[~had].tolist(), _LISTED_ROWS)}"
    raise InputError(
        f"the model never had {(~had).sum():,} of these {len(had):,} texts. {which}. {outcome}"
    )


def _either(found: Mask) -> Mask:
    """Turn flags for `ids_with_cut_copies` into one flag for each input."""
    whole, cut = found.reshape(2, -1)
    return whole | cut
