"""The zero-shot benchmark's results, as a table."""

from typing import Any

from jnovelty.protocols.zero_shot import FIGURES
from jnovelty.reports import document
from jnovelty.reports.document import TITLES, Table, mean_and


def tables(results: dict[str, Any]) -> list[Table]:
    """Return the one table, which has a row for each data set and score."""
    header = ["data", "score", *(TITLES[name] for name in FIGURES)]
    rows = []
    for cell in results["cells"]:
        figures = [mean_and(cell[name], "sd") for name in FIGURES]
        rows.append([cell["data"], cell["score"], *figures])
    title = "Mean ± standard deviation over the splits, in percent"
    return [Table(title, header, rows)]


def markdown(results: dict[str, Any]) -> str:
    """Return the whole report as Markdown."""
    return f"# Zero-shot benchmark\n\n{document.markdown(tables(results))}"
