"""The bundle that every gate starts from: model-written filler, and requests of many trades.

Each file under `filler/` and `requests/` has one part of a message on each line.
"""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from jnovelty.text import parts
from jnovelty.text.gate import NGRAM_COLUMNS, as_judged, ngram_entries


@dataclass(frozen=True, eq=False)
class Bundle:
    """The bundle's parts, and all about them that needs no encoder."""

    texts: list[str]
    is_request: Bool[np.ndarray, " parts"]
    ngrams: sparse.csr_array
    openers: frozenset[str]

    @property
    def checksum(self) -> int:
        """A number that differs for the bundle of another release."""
        return zlib.crc32("\n".join(self.texts).encode())


@cache
def load() -> Bundle:
    """Read the bundle."""
    filler, requests = _lines("filler"), _lines("requests")
    openers = _openers(filler, requests)
    # A message's filler reaches the gate cut into parts, so it is learned that way.
    cut = [parts.text_of(line, part) for line in filler for part in parts.split(line, openers)]
    is_request = dict.fromkeys(map(as_judged, cut), False)
    is_request |= dict.fromkeys(map(as_judged, requests), True)
    texts = list(is_request)
    return Bundle(texts, np.array(list(is_request.values())), _ngram_rows(texts), openers)


def _ngram_rows(texts: list[str]) -> sparse.csr_array:
    """Return a row of unit length for each part, with an entry for each of its n-grams."""
    columns, starts = ngram_entries(texts)
    counts = np.diff(starts)
    values = np.repeat(counts**-0.5, counts).astype(np.float32)
    return sparse.csr_array((values, columns, starts), shape=(len(texts), NGRAM_COLUMNS))


def _lines(kind: str) -> list[str]:
    paths = sorted(Path(__file__).with_name(kind).glob("*.txt"))
    return [line for path in paths for line in path.read_text("utf-8").splitlines() if line]


def _openers(filler: list[str], requests: list[str]) -> frozenset[str]:
    """Find the words that start filler, and are no names since they also stand in lower case."""
    words = {word.strip(".,!?:") for line in filler + requests for word in line.split()}
    firsts = {line.split()[0].strip(".,!?:").partition("'")[0] for line in filler}
    return frozenset(word for word in firsts if word.istitle() and word.lower() in words)
