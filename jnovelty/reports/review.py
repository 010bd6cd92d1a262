"""The review page, in both its forms: one file that stands alone, and the live one."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from importlib import resources
from typing import Any

import numpy as np

from jnovelty.actions.discover import BORDERLINE, TYPICAL, Discovery
from jnovelty.clustering import halves, keywords, layout
from jnovelty.clustering.base import Vectors
from jnovelty.core.inputs import OUT_OF_SCOPE, Inputs
from jnovelty.reports import document

_MAP_UNITS = 2_000
# They share one scope, and the last of each form starts the page.
_SHARED = ("work", "page", "drafts", "names", "map", "groups", "keys")
_OWN = {False: ("file",), True: ("questions", "finish", "live")}


def page(
    title: str,
    next_command: str,
    classes: Sequence[str],
    texts: Inputs,
    found: Discovery,
    vectors: Vectors,
    out_of_scope: Sequence[str] = (),
) -> str:
    """Make the page as one file. `next_command` names feedback.jsonl."""
    data = content(classes, out_of_scope, texts, first_rows(texts), found, vectors)
    # Work is saved under this, so that it can never land on other texts or groups.
    work = [data["texts"], [group["rows"] for group in data["groups"]]]
    key = hashlib.sha256(json.dumps(work).encode()).hexdigest()[:24]
    return rendered(title, data | {"key": key, "next": next_command}, live=False)


def first_rows(keys: Iterable[Hashable]) -> list[int]:
    """For each row, the first with the same key. On the page, that one stands for its copies."""
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, row) for row, key in enumerate(keys)]


def content(
    classes: Sequence[str],
    out_of_scope: Sequence[str],
    texts: Inputs,
    first: Sequence[int],
    found: Discovery,
    vectors: Vectors,
) -> dict[str, Any]:
    """Collect what the page shows: the model's labels, the groups and their map.

    It holds the flagged texts alone, for which `vectors` has a row each.
    """
    place = {first[row]: at for at, row in enumerate(np.flatnonzero(found.flagged).tolist())}
    rows, x, copies = list(place), vectors[list(place.values())], Counter(first)
    unplaced = {row: at for at, row in enumerate(rows)}
    members = [
        np.array([unplaced.pop(first[row]) for row in group.rows if first[row] in unplaced], int)
        for group in found
    ]
    kept = [(group, places) for group, places in zip(found, members, strict=True) if len(places)]
    members = [places for _, places in kept]
    points = layout.positions(x, members)
    if len(points):
        points = (points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1)
    leaves = [halves.leaves(x[places]) for places in members]
    taken = [*classes, *out_of_scope, *(group.name for group in found)]
    parts = _parts(texts[rows], members, leaves, taken)
    return {
        "inputs": len(first),
        "flagged": int(found.flagged.sum()),
        "texts": {row: texts[row] for row in rows},
        "copies": {row: copies[row] for row in rows if copies[row] > 1},
        "points": dict(zip(rows, np.round(points * _MAP_UNITS).astype(int).tolist(), strict=True)),
        "classes": classes,
        "outOfScope": out_of_scope,
        "junk": OUT_OF_SCOPE,
        "typical": TYPICAL,
        "borderline": BORDERLINE,
        "groups": [
            {
                "nearest": group.nearest,
                "tightness": round(group.tightness, 2),
                "rows": [rows[at] for at in places],
                "leaves": leaves[number].tolist(),
                "nodes": {1: {"name": group.name, "keywords": group.keywords}} | parts[number],
            }
            for number, (group, places) in enumerate(kept)
        ],
        "stragglers": list(unplaced),
    }


def _parts(
    texts: Inputs, members: Sequence[np.ndarray], leaves: Sequence[np.ndarray], taken: list[str]
) -> list[dict[int, Any]]:
    """For each group, a name and keywords for each part that splitting can give, by its node."""
    described: list[dict[int, Any]] = [{} for _ in members]
    for shift in reversed(range(halves.DEPTH)):
        parts = [
            (group, node, own[nodes == node])
            for group, own in enumerate(members)
            for nodes in [leaves[group] >> shift]
            for node in np.unique(nodes).tolist()
            if node ^ 1 in nodes
        ]
        if not parts:
            break
        owners = np.full(len(texts), -1)
        for number, (*_, own) in enumerate(parts):
            owners[own] = number
        words = keywords.keywords(texts.tolist(), owners)
        names = keywords.names(words, [texts[own[:TYPICAL]].tolist() for *_, own in parts], taken)
        taken = taken + names
        for (group, node, _), name, own_words in zip(parts, names, words, strict=True):
            described[group][node] = {"name": name, "keywords": own_words}
    return described


def rendered(title: str, data: dict[str, Any], live: bool) -> str:
    style = _source("review.css")
    script = "\n".join(_source(f"review-{name}.js") for name in (*_SHARED, *_OWN[live]))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * live
    )
    return document.page(
        "review.html", title=title, data=data, live=live, style=style, script=script, policy=policy
    )


def _source(name: str) -> str:
    return (resources.files("jnovelty.reports") / "templates" / name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
