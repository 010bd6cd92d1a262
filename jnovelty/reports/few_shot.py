"""The few-shot benchmark's results, as tables."""

from typing import Any

from jnovelty.reports import document
from jnovelty.reports.document import Table, mean_and

# The accuracy of ICDA (Lin et al., 2023) on the fixed sets, by data set and examples a class.
_PUBLISHED = {
    ("banking77", 5): "84.0",
    ("banking77", 10): "89.8",
    ("clinc150", 5): "92.6",
    ("clinc150", 10): "94.8",
}
_HEADINGS = ["system", "accuracy", "false alarms", "AUROC", "seconds to train"]


def tables(results: dict[str, Any]) -> list[Table]:
    """Return our figures, with the best published one if there is one for this data."""
    name, overall = results["data"]["name"], results["overall"]
    shares = [mean_and(overall[key], "sd") for key in ("accuracy", "false_alarm_rate", "auroc")]
    system = "jnovelty, with unlabelled traffic" if results["traffic"] else "jnovelty"
    rows = [[system, *shares, mean_and(overall["seconds"], "sd", scale=1)]]
    published = _PUBLISHED.get((name, results["shots"]))
    if published and results["split"] == "test":
        rows.append(["ICDA (2023), on the fixed set", published, "", "", ""])
    examples = "fixed" if results["fixed_examples"] else "drawn"
    title = (
        f"{name}, {results['shots']} {examples} examples a class, on the {results['split']} split "
        f"at a false-alarm rate of {results['rate']:g}: mean ± standard deviation over the seeds"
    )
    return [Table(title, _HEADINGS, rows)]


def markdown(results: dict[str, Any]) -> str:
    """Return the whole report as Markdown."""
    return f"# Few-shot benchmark\n\n{document.markdown(tables(results))}"
