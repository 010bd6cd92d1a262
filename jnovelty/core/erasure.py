"""Remembering which texts were erased or forgotten, without holding them."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from jnovelty.core.inputs import fingerprints, text_ids
from jnovelty.core.kept import Kept
from jnovelty.core.rows import Keys, Mask

# A server's capture cuts a text to this length. An erasure covers that cut copy too.
CAPTURED_CHARACTERS = 20_000
_DIGEST_BYTES = 16


@dataclass(frozen=True)
class Digests:
    """A set of the ids of texts or of kept values, kept as salted digests.

    It can tell whether an id is in the set, but cannot list its ids. The salt keeps anyone from
    matching the digests against a table of known texts, or against another model's.
    """

    by_salt: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(len(digests) for digests in self.by_salt.values())

    def contains(self, ids: Keys) -> Mask:
        """Tell for each id whether it is in the set."""
        found = np.zeros(len(ids), bool)
        for salt, digests in self.by_salt.items():
            found |= np.array([digest in digests for digest in _digests(ids, salt)], bool)
        return found

    def contains_texts(self, texts: Iterable[str]) -> Mask:
        """Tell for each text whether its id is in the set."""
        return self.contains(text_ids(texts))

    def contains_values(self, kept: Kept) -> Mask:
        """Tell for each row whether one of its kept values is in the set."""
        if not self:
            return np.zeros(len(kept), bool)
        pairs = list({pair for values in kept for pair in values})
        contained = set(compress(pairs, self.contains(value_ids(pairs))))
        return np.array([not contained.isdisjoint(values) for values in kept], bool)

    def adding(self, ids: Keys) -> "Digests":
        """Return the set with these ids too. The first id draws the salt."""
        salt = next(iter(self.by_salt), None) or secrets.token_hex(16)
        new_ids = ids[~self.contains(ids)]
        return self.union(Digests({salt: frozenset(_digests(new_ids, salt))}))

    def without(self, ids: Keys) -> "Digests":
        """Return the set without these ids."""
        remaining = {
            salt: digests.difference(_digests(ids, salt)) for salt, digests in self.by_salt.items()
        }
        return Digests({salt: digests for salt, digests in remaining.items() if digests})

    def only(self, ids: Keys) -> "Digests":
        """Return the set of those of its ids that are among these."""
        remaining = {
            salt: digests.intersection(_digests(ids, salt))
            for salt, digests in self.by_salt.items()
        }
        return Digests({salt: digests for salt, digests in remaining.items() if digests})

    def union(self, other: "Digests") -> "Digests":
        """Return the set of the ids that are in either."""
        by_salt = dict(self.by_salt)
        for salt, digests in other.by_salt.items():
            if digests:
                by_salt[salt] = digests.union(by_salt.get(salt, ()))
        return Digests(by_salt)

    def to_json(self) -> dict[str, list[str]]:
        """Return the digests by their salt, sorted so that their order tells nothing."""
        return {salt: sorted(digests) for salt, digests in self.by_salt.items()}

    @classmethod
    def from_json(cls, by_salt: Mapping[str, Iterable[str]]) -> "Digests":
        """Read what `to_json` gave."""
        return cls({salt: frozenset(digests) for salt, digests in by_salt.items()})


def _digests(ids: Keys, salt: str) -> list[str]:
    key = bytes.fromhex(salt)
    return [
        hashlib.blake2b(
            row_id.to_bytes(8, "little"), key=key, digest_size=_DIGEST_BYTES
        ).hexdigest()
        for row_id in ids.tolist()
    ]


def value_ids(pairs: Iterable[tuple[str, str]]) -> Keys:
    """Return an id for each pair of a kept column and a value."""
    return fingerprints(f"{column.casefold()}\0{value}" for column, value in pairs)


@dataclass(frozen=True)
class Erasures:
    """What was purged from a model, and must not come back."""

    texts: Digests = field(default_factory=Digests)
    values: Digests = field(default_factory=Digests)  # of kept columns, by their `value_ids`
    columns: frozenset[str] = frozenset()  # the names of those columns

    def cover(self, ids: Keys, kept: Kept) -> Mask:
        """Tell for each row whether its text, or one of its kept values, is erased."""
        return self.texts.contains(ids) | self.values.contains_values(kept)

    def union(self, other: "Erasures") -> "Erasures":
        texts, values = self.texts.union(other.texts), self.values.union(other.values)
        return Erasures(texts, values, self.columns | other.columns)
