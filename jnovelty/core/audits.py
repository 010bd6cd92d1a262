"""Adding an audit to a model's rows, so that each draw from the traffic counts once."""

from collections import Counter
from dataclasses import replace

import numpy as np

from jnovelty.core.inputs import among
from jnovelty.core.rows import Keys, Mask, Role, Rows

# The share of distinct texts by which a file counts as a repeat. Two independent draws of one size
# agree on a text's count about half of the time or less, however common the text is.
_REPEATED_SHARE = 0.8


def as_next_audit(given: Rows, rows: Rows) -> Rows:
    """Give these audit rows a number that no audit among `rows` has."""
    number = rows.audits.max(initial=0) + 1
    return replace(given, audits=np.full(len(given), number, np.uint32))


def repeated_by(rows: Rows, given: Rows) -> Mask:
    """Find the rows of earlier audits that the given audit repeats, and so replaces.

    A file that holds most of an earlier audit is that audit, corrected or extended, and replaces
    all of it. A file that is mostly an excerpt of one replaces the rows of its own texts. Any other
    file is a new draw, even where it shares some common texts with an earlier one.
    """
    repeated = np.zeros(len(rows), bool)
    given_counts = _counts(given.ids)
    for number in np.unique(rows.audits[rows.audits > 0]):
        earlier = rows.audits == number
        earlier_counts = _counts(rows.ids[earlier])
        held = [given_counts[text] >= count for text, count in earlier_counts.items()]
        copied = [earlier_counts[text] == count for text, count in given_counts.items()]
        if np.mean(held) >= _REPEATED_SHARE:
            repeated |= earlier
        elif np.mean(copied) >= _REPEATED_SHARE:
            repeated |= earlier & np.isin(rows.ids, given.ids)
    # A retired audit's rows are feedback, and may by now be all that is left of a class.
    teaching = rows.of_role(Role.TRAIN, Role.FEEDBACK, Role.NAME)
    last_of_class = teaching & ~among(rows.labels, rows.labels[teaching & ~repeated])
    return repeated & ~last_of_class


def _counts(ids: Keys) -> Counter[int]:
    return Counter(ids.tolist())
