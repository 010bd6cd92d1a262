"""Dividing a review's labels between the feedback, which teaches, and the audit, which tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jnovelty.core.errors import counted, listing
from jnovelty.core.inputs import Inputs, Labelled
from jnovelty.core.kept import Kept
from jnovelty.core.labels import all_names, names_in
from jnovelty.server.review.guide import AbstractGuide
from jnovelty.server.review.work import Work

# A row of the pool, and its label.
Pairs = Sequence[tuple[int, str]]


class Labels(NamedTuple):
    """What a review has to give to the model."""

    texts: Inputs  # the whole pool
    kept: Kept  # its values in the kept columns
    feedback: Pairs
    audit: Pairs
    conflicts: list[tuple[str, str, str]]  # a text, its label in the audit, and its other label
    notices: list[str]

    def rows(self, pairs: Pairs, source: str) -> Labelled:
        """Give the texts of the feedback or of the audit, with their labels and kept values."""
        rows = np.array([row for row, _ in pairs])
        names = np.array([label for _, label in pairs], object)
        return Labelled(self.texts[rows], names, rows + 1, source, kept=self.kept[rows])


def divided(guide: AbstractGuide, work: Work, kept: Kept) -> Labels:
    """Give each labelled text to the feedback or to the audit, and never to both.

    A text that was taught cannot test the model, and nor can a copy of it. So the audit takes a
    text that has both kinds of label, unless a new class would be left with no text. A text
    that was erased from the model goes to neither.
    """
    is_erased = guide.is_erased
    labels = {row: label for row, label in work.labels.items() if not is_erased[row]}
    draws = [(row, label) for row, label in guide.audit_draws(work) if not is_erased[row]]
    copy_key = guide.pool.copies.tolist()  # equal for texts that the model cannot tell apart
    audit_labels = {copy_key[row]: label for row, label in draws}
    taught = {*guide.classes, *guide.no_class}
    taught |= all_names(label for row, label in labels.items() if copy_key[row] not in audit_labels)

    teaching, conflicts = {}, []
    for row, label in labels.items():
        audit_label = audit_labels.get(copy_key[row])
        if audit_label is None or (audit_label == label and not taught.issuperset(names_in(label))):
            teaching[row] = label
        elif audit_label != label:
            conflicts.append((guide.texts[row], audit_label, label))

    every_row = enumerate(guide.journal.first)
    feedback = [(row, teaching[first]) for row, first in every_row if first in teaching]
    teaching_keys = {copy_key[row] for row in teaching}
    audit = [(row, label) for row, label in draws if copy_key[row] not in teaching_keys]

    notices = []
    erased = [row for row in {*work.labels, *work.audit} if is_erased[row]]
    if erased:
        notices.append(
            f"left out {counted(len(erased), 'text')} that you labelled and that the model has "
            "erased. Only `accommodate --restore-erased` brings one back"
        )
    spent = teaching_keys & audit_labels.keys()
    if spent:
        notices.append(
            f"the audit gives up {counted(len(spent), 'text')}, to teach a new class that has no "
            "other text"
        )
    if work.forgotten:
        notices.append(
            f"the model has forgotten {listing(sorted(work.forgotten))}, and your earlier answers "
            "of that name are left out. To keep them, go back with rollback before you save"
        )
    return Labels(guide.texts, kept, feedback, audit, conflicts, notices)
