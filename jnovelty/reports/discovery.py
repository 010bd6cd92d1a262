"""The discovery benchmark's results, as tables."""

from collections.abc import Iterator
from typing import Any

from jnovelty.core.errors import counted
from jnovelty.reports import document
from jnovelty.reports.document import Table, mean_and

# The fields that tell one line of a table from another.
_KEY_FIELDS = ("pool", "method", "labels")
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
    """Yield a table for each data set and one for all, with the columns that the protocol has."""
    first_run = results["runs"][0]
    keys = [name for name in _KEY_FIELDS if name in first_run]
    titles = {name: title for name, title in (_COUNTS | _SHARES).items() if name in first_run}
    header = [*keys, *titles.values()]
    seeds = counted(len(results["seeds"]), "seed")

    def row_of(entry: dict[str, Any], spread: str) -> list[str]:
        row = [str(entry[key] or "3 a class") for key in keys]
        for name in titles:
            scale = 1 if name in _COUNTS else 100
            row.append(mean_and(entry[name], spread, scale))
        return row

    for name in results["data"]:
        rows = [row_of(cell, "sd") for cell in results["cells"] if cell["data"] == name]
        title = f"{name}: mean ± standard deviation over {seeds}; all but counts in percent"
        yield Table(title, header, rows)
    rows = [row_of(entry, "interval") for entry in results["overall"]]
    yield Table("All data sets: mean ± its 95% interval", header, rows)


def markdown(results: dict[str, Any]) -> str:
    """Return the whole report as Markdown."""
    return f"# Discovery benchmark\n\n{document.markdown(tables(results))}"
