"""The open-set benchmark's results: tables of means and standard deviations, and a plot."""

from collections.abc import Iterator
from typing import Any

from jnovelty.core.errors import counted
from jnovelty.protocols.open_set.protocol import FIGURES
from jnovelty.reports import document
from jnovelty.reports.document import TITLES, Table, mean_and


def _percent_or_name(value: float | str) -> str:
    """Format a rate or a ratio as a percentage. A rule's name stays as it is."""
    return value if isinstance(value, str) else f"{100 * value:g}%"


def tables(results: dict[str, Any]) -> Iterator[Table]:
    """Yield a table for each data set, and one over all the cells."""

    def row(entry: dict[str, Any], spread: str) -> list[str]:
        figures = [mean_and(entry[name], spread) for name in FIGURES]
        return [entry["method"], _percent_or_name(entry["rule"]), *figures]

    header = ["method", "rule", *(TITLES[name] for name in FIGURES)]
    seeds = counted(len(results["seeds"]), "seed")
    setting = " with unlabelled traffic" if results["traffic"] else ""
    for name in results["data"]:
        cells = [cell for cell in results["cells"] if cell["data"] == name]
        yield Table(
            f"{name}{setting}: mean ± standard deviation over {seeds}, in percent",
            ["known", *header],
            [[_percent_or_name(cell["ratio"]), *row(cell, "sd")] for cell in cells],
        )
    yield Table(
        f"All cells{setting}: mean ± its 95% interval, in percent",
        header,
        [row(entry, "interval") for entry in results["overall"]],
    )


def markdown(results: dict[str, Any]) -> str:
    """Return the whole report as Markdown, which shows the file plot.svg."""
    return f"# Open-set benchmark\n\n![Macro-F1](plot.svg)\n\n{document.markdown(tables(results))}"


def plot(results: dict[str, Any]) -> str:
    """Draw macro-F1 against the known ratio as SVG, with bars of one standard deviation."""
    names = list(results["data"])
    figure, panels = document.panels(names, "known classes, %", "macro-F1, %")
    ratios = [100 * ratio for ratio in results["ratios"]]
    for axes, name in zip(panels, names, strict=True):
        for index, entry in enumerate(results["overall"]):
            method = entry["method"]
            rule = entry["rule"]
            scores = [
                cell["macro_f1"]
                for cell in results["cells"]
                if (cell["data"], cell["method"], cell["rule"]) == (name, method, rule)
            ]
            means = [100 * (score["mean"] or 0) for score in scores]
            spreads = [100 * (score["sd"] or 0) for score in scores]
            label = f"{method}, {_percent_or_name(rule)}"
            axes.errorbar(ratios, means, spreads, capsize=2, label=label, **document.style(index))
        axes.set_xticks(ratios)
    document.legend(figure)
    return document.svg(figure)
