"""Reading YAML as nodes, which know their lines and keep a word such as `yes` a word."""

from collections.abc import Iterable

import yaml
from yaml import MappingNode, Node, ScalarNode

from jnovelty.core.errors import InputError
from jnovelty.tables.source import Source

MOST_CHARACTERS = 5_000_000  # in a file, which is parsed whole
MOST_EXPANDED = 4 * MOST_CHARACTERS  # with each alias written out
_MERGE_KEY = "<<"


def documents(source: Source, lines: Iterable[str]) -> list[Node]:
    """Parse a file into the top node of each of its documents."""
    kept = []
    size = 0
    for line in lines:
        size += len(line)
        if size > MOST_CHARACTERS:
            raise InputError(
                f"{source.name} is past the limit of {MOST_CHARACTERS:,} characters of YAML. "
                "Split it"
            )
        kept.append(line)

    nodes = _composed(source, "".join(kept))
    try:
        fits = sum(_expanded_size(node, {}) for node in nodes) <= MOST_EXPANDED
    except RecursionError:  # an alias inside the value that it names
        fits = False
    if not fits:
        raise InputError(
            f"{source.name}: its aliases take it past the limit of {MOST_EXPANDED:,} characters"
        )
    return nodes


def _composed(source: Source, content: str) -> list[Node]:
    """Parse YAML into nodes, and name the line of any fault."""
    try:
        loader = yaml.BaseLoader(content)
        nodes = []
        while loader.check_node():
            nodes.append(loader.get_node())
    except (OverflowError, ValueError):
        problem = "an escape names no character. Write a backslash as \\\\"
        raise source.problem(loader.line + 1, f"not valid as YAML ({problem})") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        number = getattr(mark, "line", 0) + 1
        problem = getattr(error, "problem", "") or getattr(error, "reason", "it is too deep")
        raise source.problem(number, f"not valid as YAML ({problem})") from None
    return [node for node in nodes if node is not None]


def _expanded_size(node: Node, known_sizes: dict[Node, int]) -> int:
    """Count a node's characters with every alias followed, which can make a small file endless."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value)
    if node not in known_sizes:
        children = node.value
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        known_sizes[node] = 1 + sum(_expanded_size(child, known_sizes) for child in children)
    return known_sizes[node]


def line_of(node: Node) -> int:
    """Return the line on which a node starts, counted from 1."""
    return node.start_mark.line + 1


def as_written(node: Node) -> str:
    """Return the part of the file that a node was parsed from."""
    content = node.start_mark.buffer or ""
    return content[node.start_mark.pointer : node.end_mark.pointer]


def text(source: Source, node: Node) -> str:
    """Return the text of a node that must be one."""
    if not isinstance(node, ScalarNode):
        raise source.problem(line_of(node), "expected a text here")
    # An emoji may be written as two escapes, as in JSON. Rasa joins them, and PyYAML does not.
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def has_keys(node: Node, keys: set[str]) -> bool:
    """Tell whether a node is a mapping with all of these keys."""
    if not isinstance(node, MappingNode):
        return False
    return keys <= {key.value for key, _ in node.value if isinstance(key, ScalarNode)}


def fields(source: Source, node: Node) -> dict[str, Node]:
    """Return a mapping's values by key, with those that `<<` merges in. Other nodes have none."""
    if not isinstance(node, MappingNode):
        return {}
    values: dict[str, Node] = {}
    for key, value in node.value:
        name = text(source, key)
        if name in values:
            raise source.problem(line_of(key), f"the key {name!r} comes twice. Is a `- ` missing?")
        values[name] = value

    merged = values.pop(_MERGE_KEY, None)
    if merged is not None:
        mappings = merged.value if isinstance(merged, yaml.SequenceNode) else [merged]
        for mapping in mappings:
            values = fields(source, mapping) | values
    return values
