"""Reading the intents of Rasa's training data, from a YAML file or a project's folder."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.notices import notify
from jnovelty.tables import yaml_nodes
from jnovelty.tables.records import Numbered, Oddities, Opened
from jnovelty.tables.source import FORMATS, Source, extension

_OTHER_SECTIONS = {"synonym", "regex", "lookup"}
_INTENT_KEYS = {"intent", "examples", "metadata"}
# Older releases of Rasa kept examples in Markdown and JSON.
_MAY_HOLD_EXAMPLES = {"md", *FORMATS} - {"rasa", "txt"}

_ENTITY_NAME = r"\((?:[^()]|\([^()]*+\))++\)"  # (city), or (city:New York (NY))
_ENTITY_OBJECT = r'\{(?:"(?:[^"\\]|\\.)*+"|[^{}"])++\}'  # {"entity": "city", "role": "to"}
_ENTITY_LIST = rf"\[(?:[\s,]*+{_ENTITY_OBJECT})++\s*\]"
_ENTITY = re.compile(rf"\[([^\[\]]++)\](?:{_ENTITY_NAME}|{_ENTITY_OBJECT}|{_ENTITY_LIST})")
_BROKEN_ENTITY = re.compile(r"\](?:\(\w|\[?\{)")


def is_project(folder: Path) -> bool:
    """Tell whether a folder has a YAML file at any depth."""
    return any(map(_is_yaml, _visible_files(folder)))


def project_files(source: Source) -> list[Path]:
    """List a folder's YAML files, and warn of its other files that may hold examples.

    A project that has YAML under `data/` trains on that folder alone, as in Rasa.
    """
    folder = Path(source.path)
    if is_project(folder / "data"):
        folder = folder / "data"
    paths = _visible_files(folder)
    skipped = [str(path) for path in paths if extension(path.name) in _MAY_HOLD_EXAMPLES]
    if skipped:
        notify(
            "left-out",
            f"{source.name}: left out {counted(len(skipped), 'file')}, not YAML: "
            f"{listing(skipped)}. Convert any that hold examples, as with `rasa data convert nlu`",
        )
    return list(filter(_is_yaml, paths))


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yml", ".yaml")


def _visible_files(folder: Path) -> list[Path]:
    """List the files at any depth. Links are followed, and each file is listed once."""
    paths: dict[Path, Path] = {}
    for name in sorted(glob.glob("**", root_dir=folder, recursive=True)):
        path = folder / name
        if path.is_file():
            paths.setdefault(path.resolve(), path)
    return sorted(paths.values())


def open_files(source: Source, files: Iterable[tuple[Source, Iterable[str]]]) -> Opened:
    """Read the intents' examples, without their entities' markup. A row's number is its line."""

    def records() -> Numbered:
        has_examples = False
        for file, lines in files:
            for number, text, intent in _examples_of_file(file, lines):
                has_examples = True
                yield number, {source.text_column: text, source.label_column: intent}
        if not has_examples:
            raise InputError(
                f"{source.name} has no intents with examples under `nlu:`, as Rasa has"
            )

    return Opened([source.text_column, source.label_column], records(), {})


def _examples_of_file(source: Source, lines: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """Yield each example's line, text and intent."""
    oddities = Oddities(source)
    for section in _nlu_sections(source, yaml_nodes.documents(source, lines)):
        fields = yaml_nodes.fields(source, section)
        if "intent" not in fields and fields.keys() & _OTHER_SECTIONS:
            continue
        line = yaml_nodes.line_of(section)
        _check_keys(source, line, list(fields))
        intent = yaml_nodes.text(source, fields["intent"])
        examples = list(_examples_of_intent(source, fields.get("examples"), oddities))
        if not examples:
            notify("table", f"{source.name}, row {line}: the intent {intent!r} has no examples")
        for number, example in examples:
            text = _ENTITY.sub(r"\1", example).strip()
            if _BROKEN_ENTITY.search(text):
                oddities.note(number, "with an entity's markup that is broken, and so read as text")
            yield number, text, intent
    oddities.report()


def _nlu_sections(source: Source, documents: list[Node]) -> Iterator[Node]:
    """Yield the items under each `nlu:`, and refuse intents that stand under another key."""
    for document in documents:
        is_mapping = isinstance(document, MappingNode)
        entries = document.value if is_mapping else [(None, document)]
        for key, value in entries:
            if key is not None and key.value == "nlu":
                if isinstance(value, SequenceNode):
                    yield from value.value
                elif value.value:
                    raise source.problem(
                        yaml_nodes.line_of(value), "each item under `nlu:` must start with `- `"
                    )
            elif isinstance(value, SequenceNode):
                for item in value.value:
                    if yaml_nodes.has_keys(item, {"intent", "examples"}):
                        raise source.problem(
                            yaml_nodes.line_of(item), "this intent must stand under `nlu:`"
                        )


def _check_keys(source: Source, line: int, keys: list[str]) -> None:
    """Refuse a section whose examples would be lost to a mistyped key."""
    if "intent" not in keys:
        raise source.problem(
            line,
            "expected the key `intent`, `synonym`, `regex` or `lookup`, "
            f"but found {listing(keys) or 'no key'}. Check the spelling and the indentation",
        )
    unknown = [key for key in keys if key not in _INTENT_KEYS]
    if unknown and "examples" not in keys:
        raise source.problem(
            line, f"expected the key `examples`, but found {listing(unknown)}. Check the spelling"
        )


def _examples_of_intent(
    source: Source, examples: Node | None, oddities: Oddities
) -> Iterator[tuple[int, str]]:
    """Yield the examples of a block of text, or of a list, with their lines."""
    if isinstance(examples, SequenceNode):
        for item in examples.value:
            text = yaml_nodes.fields(source, item).get("text", item)
            yield yaml_nodes.line_of(text), yaml_nodes.text(source, text)
    elif isinstance(examples, ScalarNode):
        yield from _examples_of_block(source, examples, oddities)
    elif examples is not None:
        raise source.problem(yaml_nodes.line_of(examples), "an example must start with `- `")


def _examples_of_block(
    source: Source, block: ScalarNode, oddities: Oddities
) -> Iterator[tuple[int, str]]:
    """Yield the lines that start with a dash. Any other is skipped with a warning, as in Rasa."""
    start = yaml_nodes.line_of(block)
    lines = [line.strip() for line in yaml_nodes.text(source, block).split("\n")]
    # A text in quotes that has line breaks of its own was only wrapped, as programs write it.
    if block.style == ">" or len(lines) == 1:
        written = [line.lstrip(" \"'") for line in yaml_nodes.as_written(block).split("\n")]
        if _count_dashes(written) > _count_dashes(lines):
            raise source.problem(
                start, "YAML joins these examples into one line. Start them with `examples: |`"
            )
    for index, line in enumerate(lines):
        number = start + 1 + index if block.style == "|" else start
        if line.startswith("-"):
            yield number, line[1:]
        elif line and not line.startswith("#"):
            oddities.note(number, "left out, since an example must start with `- `")


def _count_dashes(lines: list[str]) -> int:
    return sum(line.startswith("-") for line in lines)
