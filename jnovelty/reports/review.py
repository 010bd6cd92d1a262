"""The review page, in both its forms: one file that stands alone, and the live one."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int

from jnovelty.actions.discover import BORDERLINE, TYPICAL, Discovery, Group
from jnovelty.actions.start import Start
from jnovelty.clustering import halves, keywords, layout
from jnovelty.clustering.base import Vectors
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Encoded
from jnovelty.fitting.state import ModelState
from jnovelty.reports import document, review_labels

_MAP_UNITS = 2_000  # the longer side of the map, whose points are whole numbers
# The scripts share one scope, and the last of each form starts the page.
_SHARED_SCRIPTS = ("work", "page", "drafts", "names", "sets", "map", "texts", "groups", "keys")
_FILE_SCRIPTS = ("file",)
_LIVE_SCRIPTS = ("questions", "splits", "finish", "live")

# Indices into the distinct flagged texts, which are all that the page holds.
_Members: TypeAlias = Int[np.ndarray, " members"]


class _Part(NamedTuple):
    """Some of a group's texts, which splitting it in halves, once or more, can set apart."""

    group: int
    node: int  # in the group's tree of halves, where 1 is the whole group
    members: _Members


def page(
    title: str,
    next_command: str,
    model: ModelState | Start,
    pool: Encoded,
    discovery: Discovery,
    vectors: Vectors,
) -> str:
    """Make the page as one file. `next_command` names feedback.jsonl."""
    data = content(model, pool, first_rows(pool.texts), discovery, vectors)
    # Work is saved under this, so that it can never land on other texts or groups.
    work = [data["texts"], [group["rows"] for group in data["groups"]]]
    key = hashlib.sha256(json.dumps(work).encode()).hexdigest()[:24]
    return rendered(title, data | {"key": key, "next": next_command}, live=False)


def first_rows(keys: Iterable[Hashable]) -> list[int]:
    """Return, for each row, the first with the same key.

    On the page, that one stands for its copies.
    """
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, row) for row, key in enumerate(keys)]


def content(
    model: ModelState | Start,
    pool: Encoded,
    first: Sequence[int],
    discovery: Discovery,
    vectors: Vectors,
) -> dict[str, Any]:
    """Collect what the page shows: the model's labels, the groups and their map.

    It holds the flagged texts alone, for which `vectors` has a row each. `first` gives each row's
    first copy, as `first_rows` does.
    """
    texts = pool.texts
    flagged_rows = np.flatnonzero(discovery.flagged).tolist()
    vector_by_row = {first[row]: index for index, row in enumerate(flagged_rows)}
    rows = list(vector_by_row)
    distinct_vectors = vectors[list(vector_by_row.values())]
    copies = Counter(first)

    groups, members, stragglers = _assign_texts(discovery, first, rows)
    points = _map_points(distinct_vectors, members)
    leaves = [halves.leaves(distinct_vectors[indices]) for indices in members]
    taken_names = [*model.classes, *model.config.out_of_scope, *(group.name for group in discovery)]
    grouped_by = np.where(discovery.part.astype(bool), discovery.part, texts)
    part_names = _name_parts(grouped_by[rows], members, leaves, taken_names)
    return review_labels.content(model, pool, discovery, rows) | {
        "inputs": len(first),
        "flagged": int(discovery.flagged.sum()),
        "texts": {row: texts[row] for row in rows},
        "copies": {row: copies[row] for row in rows if copies[row] > 1},
        "points": dict(zip(rows, points, strict=True)),
        "typical": TYPICAL,
        "borderline": BORDERLINE,
        "groups": [
            {
                "nearest": group.nearest,
                "tightness": round(group.tightness, 2),
                "rows": [rows[index] for index in members[number]],
                "leaves": leaves[number].tolist(),
                "nodes": {1: {"name": group.name, "keywords": group.keywords}} | part_names[number],
            }
            for number, group in enumerate(groups)
        ],
        "stragglers": stragglers,
    }


def _assign_texts(
    discovery: Discovery, first: Sequence[int], rows: list[int]
) -> tuple[list[Group], list[_Members], list[int]]:
    """Give each distinct text to the first group that has a copy of it.

    Return the groups that got any, their members as indices into `rows`, and the rows left over.
    """
    unassigned = {row: index for index, row in enumerate(rows)}
    groups = []
    members = []
    for group in discovery:
        indices = []
        for row in group.rows:
            if first[row] in unassigned:
                indices.append(unassigned.pop(first[row]))
        if indices:
            groups.append(group)
            members.append(np.array(indices, int))
    return groups, members, list(unassigned)


def _map_points(vectors: Vectors, members: list[_Members]) -> list[list[int]]:
    """Return each text's place on the map, from 0 to `_MAP_UNITS`."""
    points = layout.positions(vectors, members)
    if len(points):
        longer_side = np.ptp(points, axis=0).max() or 1
        points = (points - points.min(axis=0)) / longer_side
    return np.round(points * _MAP_UNITS).astype(int).tolist()


def _name_parts(
    texts: Inputs,
    members: Sequence[_Members],
    leaves: Sequence[Int[np.ndarray, " members"]],
    taken_names: list[str],
) -> list[dict[int, Any]]:
    """Return, for each group, a name and keywords for each part that splitting gives, by node."""
    descriptions: list[dict[int, Any]] = [{} for _ in members]
    for height in reversed(range(halves.DEPTH)):
        parts = _parts_at_height(members, leaves, height)
        if not parts:
            break
        part_of_text = np.full(len(texts), -1)
        for number, part in enumerate(parts):
            part_of_text[part.members] = number
        keywords_by_part = keywords.keywords(texts.tolist(), part_of_text)
        typical_texts = [texts[part.members[:TYPICAL]].tolist() for part in parts]
        names = keywords.names(keywords_by_part, typical_texts, taken_names)
        taken_names = taken_names + names
        for part, name, words in zip(parts, names, keywords_by_part, strict=True):
            descriptions[part.group][part.node] = {"name": name, "keywords": words}
    return descriptions


def _parts_at_height(
    members: Sequence[_Members], leaves: Sequence[Int[np.ndarray, " members"]], height: int
) -> list[_Part]:
    """List every group's parts that lie this many levels above the leaves and have a sibling."""
    parts = []
    for group, indices in enumerate(members):
        nodes = leaves[group] >> height
        for node in np.unique(nodes).tolist():
            sibling = node ^ 1
            if sibling in nodes:
                parts.append(_Part(group, node, indices[nodes == node]))
    return parts


def rendered(title: str, data: dict[str, Any], live: bool) -> str:
    """Return the page's HTML, with a security policy that allows only its style and script."""
    style = _template_text("review.css")
    script_names = _SHARED_SCRIPTS + (_LIVE_SCRIPTS if live else _FILE_SCRIPTS)
    script = "\n".join(_template_text(f"review-{name}.js") for name in script_names)
    policy = (
        f"default-src 'none'; style-src {_policy_hash(style)}; script-src {_policy_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    if live:
        policy += "; connect-src 'self'"
    return document.page(
        "review.html", title=title, data=data, live=live, style=style, script=script, policy=policy
    )


def _template_text(name: str) -> str:
    return (resources.files("jnovelty.reports") / "templates" / name).read_text("utf-8")


def _policy_hash(source: str) -> str:
    """Return the hash by which a content security policy allows an inline style or script."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
