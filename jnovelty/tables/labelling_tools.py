"""Reading what labelling tools write: Rasa, Label Studio, doccano and fastText."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from jnovelty.core.errors import InputError
from jnovelty.tables.records import Numbered, Opened, Record
from jnovelty.tables.source import Source

FASTTEXT_LABEL = "__label__"
MOST_YAML = 5_000_000  # characters in a file, which is parsed whole

_LABEL = re.compile(rf"(?<!\S){FASTTEXT_LABEL}(\S+)\s?")
# [text](entity), [text]{"entity": ...} and [text][{...}, {...}]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\s*\{[^\[\]]*\])")


def fasttext(source: Source, lines: Iterable[str]) -> Opened:
    def records() -> Numbered:
        for number, line in enumerate(lines, 1):
            if line.strip():
                text, labels = _LABEL.sub("", line).strip(), _LABEL.findall(line)
                yield number, {source.text_column: text, source.label_column: _one(labels)}

    return Opened([source.text_column, source.label_column], records(), {})


def _one(labels: list[Any]) -> Any:
    """Several stay a list, which only a command that needs the label refuses."""
    distinct = list(dict.fromkeys(labels))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


def with_label_studio(record: Record) -> Record:
    """A task of its JSON export gains its data's fields, each control's choice, and `label`."""
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return record
    given = [own for own in _objects(record["annotations"]) if not own.get("was_cancelled")]
    given = [own for own in given if own.get("ground_truth")] or given
    controls: dict[str, list[str]] = {}
    for result in (result for own in given for result in _objects(own.get("result"))):
        if chosen := _chosen(result.get("value")):
            controls.setdefault(str(result.get("from_name", "label")), []).extend(chosen)
    labels = list(chain(*controls.values()))
    label = _one(labels) if labels else record["data"].get("label")  # the latter was imported
    each = {name: _one(own) for name, own in controls.items()}
    return record | record["data"] | {"label": label} | each | record


def _chosen(value: Any) -> list[str]:
    keys = ("choices", "taxonomy") if isinstance(value, dict) else ()
    chosen = (own for key in keys for own in _list(value.get(key)))
    return ["/".join(map(str, own)) if isinstance(own, list) else str(own) for own in chosen]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _objects(value: Any) -> list[Record]:
    return [own for own in _list(value) if isinstance(own, dict)]


def yaml_files(folder: Path) -> list[Path]:
    """A project trains on `data/` alone, as in Rasa. Hidden folders are skipped."""
    if (folder / "data").is_dir() and (own := yaml_files(folder / "data")):
        return own
    found = (
        path.relative_to(folder) for end in ("yml", "yaml") for path in folder.rglob(f"*.{end}")
    )
    shown = (folder / own for own in found if not any(part[0] == "." for part in own.parts))
    return sorted(filter(Path.is_file, shown))


def rasa(source: Source, files: Iterable[tuple[Source, Iterable[str]]]) -> Opened:
    """The intents' examples, without their entities' markup. A row's number is its line."""

    def records() -> Numbered:
        found = False
        for file, lines in files:
            for number, text, intent in _examples(file, lines):
                found, text = True, _ENTITY.sub(r"\1", text).strip()
                yield number, {source.text_column: text, source.label_column: intent}
        if not found:
            raise InputError(
                f"{source.name} has no intents with examples under `nlu:`, as Rasa has"
            )

    return Opened([source.text_column, source.label_column], records(), {})


def _examples(source: Source, lines: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """From the nodes, which keep an intent named `yes` a word, and know their lines."""
    import yaml

    def under(node: Any, key: str) -> list[Any]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return [value for name, value in pairs if name.value == key]

    def items(node: Any) -> list[Any]:
        """Each once: aliases could make a small file endless."""
        new = (
            [own for own in node.value if own not in seen]
            if isinstance(node, yaml.SequenceNode)
            else []
        )
        seen.update(new)
        return list(dict.fromkeys(new))

    seen: set[Any] = set()
    lists = (nlu for top in _documents(source, lines) for nlu in under(top, "nlu"))
    for block in (own for nlu in lists for own in items(nlu)):
        for intent, examples in zip(under(block, "intent"), under(block, "examples"), strict=False):
            texts = [own for item in items(examples) for own in under(item, "text") or [item]]
            for node in (intent, *texts):
                if not isinstance(node, yaml.ScalarNode):
                    raise source.problem(node.start_mark.line + 1, "expected a text here")
            yield from ((own.start_mark.line + 1, own.value, intent.value) for own in texts)
            if isinstance(examples, yaml.ScalarNode) and examples not in seen:
                seen.add(examples)
                yield from ((*own, intent.value) for own in _listed(source, examples))


def _listed(source: Source, block: Any) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(block.value.split("\n"), block.start_mark.line + 2):
        if (line := line.strip()).startswith("-"):
            yield number, line[1:]
        elif line and not line.startswith("#"):
            raise source.problem(number, "an example must start with `- `")


def _documents(source: Source, lines: Iterable[str]) -> list[Any]:
    import yaml

    kept, size = [], 0
    for line in lines:
        if (size := size + len(line)) > MOST_YAML:
            raise InputError(
                f"{source.name} is past the limit of {MOST_YAML:,} characters of YAML. Split it"
            )
        kept.append(line)
    try:
        return list(yaml.compose_all("".join(kept), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        number = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is too deep")
        raise source.problem(number, f"not valid as YAML ({problem})") from None
