"""An export's files, as a `Judge`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty.core.inputs import Inputs, among
from jnovelty.export import layout
from jnovelty.export.session import Session
from jnovelty.inference.judge import Judge, Scored, ranked
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Standard, overruled
from jnovelty.text.reader import TextReader, foreign
from jnovelty.text.spelling import Spelling


class Opened:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        words, rule = json.loads((folder / layout.WORDS).read_bytes()), manifest["rule"]
        with np.load(folder / layout.STANDARD, allow_pickle=False) as arrays:
            standard = Standard(**arrays)
        self.manifest, self.session = manifest, Session(folder / layout.GRAPH)
        self.reader = TextReader(
            tokenizer_json=(folder / layout.TOKENIZER).read_text("utf-8"),
            max_tokens=manifest["encoder"]["max_tokens"],
            prefix=manifest["encoder"]["prefix"],
            clean=tuple(manifest["clean"]),
            spelling=None if words is None else Spelling(tuple(words)),
        )
        self.judge = Judge(
            method=manifest["method"],
            classes=manifest["classes"],
            original=~among(manifest["classes"], manifest["added"]),
            standard=standard,
            rule=Rule(rule.get("false_alarm_rate"), precision=rule.get("target_precision")),
            # Not a bound method: that cycle would hold the weights until the next collection.
            score=partial(_score, self.reader, self.session, standard, manifest["classes"]),
            explained=None,
            published=(),
            needs_examples=True,
            max_tokens=self.reader.max_tokens,
            markup=lambda: manifest["markup"],
            seen=np.empty(0, np.uint64),
        )


def _score(
    reader: TextReader,
    session: Session,
    standard: Standard,
    classes: list[str],
    inputs: Inputs,
    top: int | None,
) -> Scored:
    given = reader.read(inputs)
    score, nearest, outputs = session.run(list(given.tokens), "score", "nearest", "outputs")
    score, nearest = overruled(standard, given.copies, given.blank, score, nearest)
    best = None if top is None else ranked(classes, outputs, nearest, top)
    marks = given.truncated, given.blank, foreign(reader, given)
    return Scored(score, nearest, *marks, given.inputs, given.copies, best)
