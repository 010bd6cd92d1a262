"""Tables and figures, and the Markdown and HTML that hold them."""

import base64
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, told apart by colour-blind readers too; the markers do so in grey.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555")
MARKERS = "oxs^vD+*"
# Of the open-set figures, in the order in which `evaluate --report` shows them.
TITLES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "known_f1": "known F1",
    "novel_f1": "novel F1",
    "auroc": "AUROC",
    "false_alarm_rate": "false alarms",
    "novel_recall": "novel texts caught",
    "closed_set_accuracy": "closed-set accuracy",
}


class Table(NamedTuple):
    """A titled table whose cells are already formatted."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Plot(NamedTuple):
    """A figure with its title and caption."""

    title: str
    caption: str
    figure: Figure

    @property
    def address(self) -> str:
        """Return the picture itself as a URL, so that the page is one file."""
        encoded = base64.b64encode(svg(self.figure).encode()).decode()
        return f"data:image/svg+xml;base64,{encoded}"


def svg(figure: Figure) -> str:
    """Return a figure as SVG, which is the same in every run."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "jnovelty"}):  # else its ids are random
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def percent(value: float | None) -> str:
    """Format a share as a percentage, without the sign."""
    return "n/a" if value is None else f"{100 * value:.2f}"


def mean_and(figure: dict[str, Any], spread: str, scale: float = 100) -> str:
    """Format a figure's mean ± its `spread`, which is "sd" or "interval"."""
    if figure["mean"] is None:
        return "n/a"
    mean = f"{scale * figure['mean']:.1f}"
    return mean if figure[spread] is None else f"{mean} ± {scale * figure[spread]:.1f}"


def panels(titles: Sequence[str], x: str, y: str) -> tuple[Figure, list[Axes]]:
    """Make a figure with a panel for each title, side by side and on one scale."""
    figure = Figure((max(6.5, 3.5 * len(titles)), 3.6), layout="constrained")
    row = list(figure.subplots(1, len(titles), sharey=True, squeeze=False)[0])
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, parse_math=False)
        axes.set_xlabel(x)
        axes.grid(color="#e6e6e6")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel(y)
    return figure, row


def style(index: int) -> dict[str, Any]:
    """Return the style of a panel's line of this index.

    Markers are hollow, so that a line that lies on another does not hide it.
    """
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 5,
        "markerfacecolor": "none",
        "linewidth": 1.4,
    }


def legend(figure: Figure) -> None:
    """Put the first panel's legend below the figure, in as many columns as fit."""
    handles, names = figure.axes[0].get_legend_handles_labels()
    column_inches = 0.6 + 0.08 * max(map(len, names))
    columns = max(1, min(len(names), int(figure.get_figwidth() / column_inches)))
    rows = math.ceil(len(names) / columns)
    figure.set_figheight(3.35 + 0.25 * rows)
    box = figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    for text in box.get_texts():
        text.set_parse_math(False)


def markdown(tables: Iterable[Table]) -> str:
    """Write each table under its title, with all columns but the first aligned to the right."""
    lines = []
    for table in tables:
        alignments = ["---"] + ["---:" for _ in table.header[1:]]
        lines += [f"## {_escaped(table.title)}", ""]
        for row in (table.header, alignments, *table.rows):
            cells = " | ".join(map(_escaped, row))
            lines.append(f"| {cells} |")
        lines.append("")
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Escape Markdown's signs and join the lines, so that a file's name stays text."""
    return re.sub(r"[\\`*_<>\[\]|&]", r"\\\g<0>", " ".join(text.splitlines()))


def page(template: str, **values: Any) -> str:
    """Fill an HTML template with values, which are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jnovelty.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
