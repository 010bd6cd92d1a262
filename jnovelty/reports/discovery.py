"""The discovery benchmark's results, as tables."""

from collections.abc import Iterator
from typing import Any

from jnovelty.core.errors import counted
from jnovelty.reports import document
from jnovelty.reports.document import Table, mean_and

_PLACE = ("pool", "method", "labels")
_COUNTS = {"classes": "novel classes", "clusters": "clusters"}
_SHARES = {
    "nmi": "NMI",
    "ari": "ARI",
    "accuracy": "accuracy",
    "adapted_accuracy": "accuracy after adapt",
    "known_accuracy": "on known classes",
    "novel_accuracy": "on novel classes",
    "stragglers": "in no group",
    "largest": "largest class whole",
    "classes_found": "classes found",
    "small_found": "small classes found",
}


def tables(results: dict[str, Any]) -> Iterator[Table]:
    """With the columns that the protocol has."""
    first = results["runs"][0]
    place = [name for name in _PLACE if name in first]
    titles = {name: title for name, title in (_COUNTS | _SHARES).items() if name in first}

    def rows(entries: list[dict[str, Any]], spread: str) -> list[list[str]]:
        return [
            [
                *(str(entry[name] or "3 a class") for name in place),
                *(mean_and(entry[n], spread, scale=1 if n in _COUNTS else 100) for n in titles),
            ]
            for entry in entries
        ]

    header, seeds = [*place, *titles.values()], counted(len(results["seeds"]), "seed")
    for name in results["data"]:
        cells = [cell for cell in results["cells"] if cell["data"] == name]
        title = f"{name}: mean ± standard deviation over {seeds}; all but counts in percent"
        yield Table(title, header, rows(cells, "sd"))
    title = "All data sets: mean ± its 95% interval"
    yield Table(title, header, rows(results["overall"], "interval"))


def markdown(results: dict[str, Any]) -> str:
    return f"# Discovery benchmark\n\n{document.markdown(tables(results))}"
