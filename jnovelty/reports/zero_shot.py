"""The zero-shot benchmark's results, as a table."""

from typing import Any

from jnovelty.reports import document
from jnovelty.reports.document import Table, mean_and

_FIGURES = {
    "auroc": "AUROC",
    "closed_set_accuracy": "closed-set accuracy",
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "false_alarm_rate": "false alarms",
}


def tables(results: dict[str, Any]) -> list[Table]:
    rows = [
        [cell["data"], cell["score"], *(mean_and(cell[name], "sd") for name in _FIGURES)]
        for cell in results["cells"]
    ]
    title = "Mean ± standard deviation over the splits, in percent"
    return [Table(title, ["data", "score", *_FIGURES.values()], rows)]


def markdown(results: dict[str, Any]) -> str:
    return f"# Zero-shot benchmark\n\n{document.markdown(tables(results))}"
