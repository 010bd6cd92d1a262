"""What `drift` found, in sentences and on a page."""

from typing import Any

import numpy as np

from jnovelty.reports import document
from jnovelty.reports.document import COLOURS, Plot, Table

_VERDICTS = {
    "steady": "the flagged texts look like false alarms, chatter, or what an audit has too",
    "new-topics": "there are texts of none of the known classes",
    "reworded": "known classes are worded differently, so the false-alarm rate does not hold",
}
_SHOWN_TEXTS = 3  # of each topic


def sentences(drift: dict[str, Any]) -> list[str]:
    """Return the verdict, and the figures behind it, as two short paragraphs."""
    verdict = drift["verdict"]
    # Reworded texts pass for novel ones in the estimate of the novel share.
    qualifier = "At most" if verdict == "reworded" else "About"
    partly = f", or have a novel request beside a known one ({drift['partly_novel_share']:.1%} do)"
    return [
        f"Verdict: {verdict}. {_VERDICTS[verdict].capitalize()}.",
        f"Of {drift['rows']:,} texts, {drift['flagged_share']:.1%} are flagged, where "
        f"{drift['expected_share']:.1%} is expected from the {drift['calibrated_on']} texts. "
        f"{qualifier} {drift['novel_share']:.0%} are novel"
        f"{partly if drift['partly_novel_share'] else ''}.",
    ]


def topics(drift: dict[str, Any]) -> Table:
    """Return a table of the new topics, with a row for each of the first typical texts."""
    rows = []
    for topic in drift["topics"]:
        first, *others = topic["texts"][:_SHOWN_TEXTS] or [""]
        rows.append([f"{topic['size']:,}", ", ".join(topic["keywords"]), first])
        rows += [["", "", text] for text in others]
    return Table("The new topics", ["texts", "keywords of a new topic", "typical texts"], rows)


def moved(drift: dict[str, Any]) -> Table:
    """Return a table of the classes that moved."""
    header = [
        "class that moved",
        "how",
        "texts nearest",
        "flagged",
        "share of accepted",
        "expected",
    ]
    rows = [
        [
            entry["class"],
            ", ".join(entry["changes"]),
            f"{entry['nearest']:,}",
            f"{entry['flagged']:,}",
            f"{entry['share']:.1%}",
            f"{entry['expected_share']:.1%}",
        ]
        for entry in drift["moved"]
    ]
    return Table("The classes that moved", header, rows)


def _p_value_histogram(drift: dict[str, Any]) -> Plot:
    figure, (axes,) = document.panels([""], "p-value: lower is more novel", "share of the texts, %")
    shares = 100 * np.array(drift["p_values"]) / drift["rows"]
    width = 1 / len(shares)
    left_edges = width * np.arange(len(shares))
    axes.bar(left_edges, shares, 0.94 * width, align="edge", color=COLOURS[0], label="this traffic")
    axes.axhline(100 * width, color="black", linestyle="--", label="known texts alone")
    document.legend(figure)
    caption = "Novel texts raise the first bar and leave the rest level. Rewording tilts them all."
    return Plot("How novel the texts look", caption, figure)


def page(title: str, drift: dict[str, Any], steps: dict[str, str]) -> str:
    """Return the report as one HTML page, with the steps to take next."""
    return document.page(
        "drift.html",
        name=title,
        sentences=sentences(drift),
        plot=_p_value_histogram(drift),
        topics=topics(drift),
        moved=moved(drift),
        steps=steps,
    )
