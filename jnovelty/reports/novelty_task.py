"""The NoveltyTask's results in the shape of the paper's tables and its figures 2 to 8."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jnovelty.reports import document
from jnovelty.reports.document import Plot, Table, percent

Results: TypeAlias = dict[str, Any]
# A curve's points, and the group and figure to read from each.
_Line: TypeAlias = tuple[list[dict[str, Any]], str, str]

_GROUPS = ("known", "novel", "overall")
_FIGURES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}


def summaries(results: Results) -> Iterator[Table]:
    budget = results["data"]["novel_detection_rows"]
    header = ["area under F1", f"F1 at {budget:,}", "macro-F1 there"]
    yield Table(
        "Detection, in percent",
        ["method", "AUROC", "known accuracy", *header],
        [
            [
                method,
                percent(found["auroc"]),
                percent(found["known_accuracy"]),
                *_overall(found, budget),
            ]
            for method, found in results["detection"].items()
        ],
    )
    if cells := list(_cells(results)):
        budget = _last(cells[0][2])["budget"]
        header = ["area under F1", f"F1 at {budget:,}", "macro-F1 there", "known F1", "novel F1"]
        yield Table(
            "Accommodation, in percent",
            ["strategy", "method", *header],
            [
                [strategy, method, *_overall(curve, budget)]
                + [percent(_last(curve)[group]["f1"]) for group in ("known", "novel")]
                for strategy, method, curve in cells
            ],
        )


def _cells(results: Results) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for strategy, curves in results["accommodation"].items():
        yield from ((strategy, method, curve) for method, curve in curves.items())


def _last(curve: dict[str, Any]) -> dict[str, Any]:
    return curve["budgets"][-1]


def _overall(curve: dict[str, Any], budget: int) -> list[str]:
    final = next(point["overall"] for point in curve["budgets"] if point["budget"] == budget)
    return [
        percent(curve["auc"]["overall"]["f1"]),
        percent(final["f1"]),
        percent(final["macro_f1"]),
    ]


def details(results: Results) -> Iterator[Table]:
    """The paper's nine columns for each method and budget, then the usual macro-F1."""
    columns = [(group, name) for group in _GROUPS for name in _FIGURES] + [("overall", "macro_f1")]
    header = [f"{group} {short}" for group in _GROUPS for short in ("P", "R", "F1")]
    stages = {"Detection": results["detection"]} | {
        f"Accommodation: {strategy}": curves
        for strategy, curves in results["accommodation"].items()
    }
    for title, curves in stages.items():
        rows = []
        for method, curve in curves.items():
            points = {f"{point['budget']:,}": point for point in curve["budgets"]}
            for name, point in (points | {"area": curve["auc"]}).items():
                rows.append([method, name, *(percent(point[g][figure]) for g, figure in columns)])
        yield Table(title, ["method", "budget", *header, "macro-F1"], rows)


def _curves(panels: Mapping[str, Mapping[str, _Line]], y: str) -> Figure:
    figure, row = document.panels(list(panels), "texts flagged as novel", y)
    for axes, lines in zip(row, panels.values(), strict=True):
        for index, (label, (points, group, name)) in enumerate(lines.items()):
            values = [100 * point[group][name] for point in points]
            axes.plot([p["budget"] for p in points], values, label=label, **document.style(index))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    document.legend(figure)
    return figure


def _preferred(name: str, among: Mapping[str, Any]) -> str:
    """The one that the paper's figure shows, if it was run."""
    return name if name in among else next(iter(among))


def detection_plots(results: Results) -> Iterator[Plot]:
    points = {method: curve["budgets"] for method, curve in results["detection"].items()}
    lines = {
        title: {method: (own, "overall", name) for method, own in points.items()}
        for name, title in _FIGURES.items()
    }
    yield Plot(
        "Figure 2. Detection by each method",
        "Means over the known classes and one novel class.",
        _curves(lines, "overall, %"),
    )
    method = _preferred("maxprob", points)
    lines = {
        title: {group: (points[method], group, name) for group in _GROUPS}
        for name, title in _FIGURES.items()
    }
    yield Plot(
        f"Figure 3. Detection by {method}, on known and novel texts",
        "The novel texts are one class among many, so overall lies close to known.",
        _curves(lines, "%"),
    )


def accommodation_plots(results: Results) -> Iterator[Plot]:
    if not (strategies := results["accommodation"]):
        return
    lines = {
        strategy: {method: (curve["budgets"], "overall", "f1") for method, curve in curves.items()}
        for strategy, curves in strategies.items()
    }
    yield Plot(
        "Figure 4. Accommodation by each strategy",
        "Each line is the feedback that one detector earned.",
        _curves(lines, "overall F1, %"),
    )
    strategy = _preferred("retrain", strategies)
    method = _preferred("maxprob", strategies[strategy])
    points = {name: curves[method]["budgets"] for name, curves in strategies.items()}
    lines = {
        title: {label: (own, "known", name) for label, own in points.items()}
        for name, title in _FIGURES.items()
    }
    yield Plot(
        "Figure 5. Forgetting",
        f"The known classes after learning {method}'s feedback. Low recall is forgetting.",
        _curves(lines, "known classes, %"),
    )
    yield from _class_plots(points[strategy][-1], method, strategy)
    lines = {
        name: {group: (own, group, "f1") for group in ("known", "novel")}
        for name, own in points.items()
    }
    yield Plot(
        "Figure 8. Known against novel classes",
        f"After learning {method}'s feedback.",
        _curves(lines, "F1, %"),
    )


def _class_plots(point: dict[str, Any], method: str, strategy: str) -> Iterator[Plot]:
    earned, f1 = point["per_novel_class"]["feedback_rows"], point["per_novel_class"]["f1"]
    source, x = f"{method} flagged {point['budget']:,} texts", "feedback texts of the class"
    figure, (axes,) = document.panels([""], x, "novel classes")
    width = (max(earned) - min(earned)) // 16 + 1  # whole numbers, so that bins are equally wide
    edges = [edge - 0.5 for edge in range(min(earned), max(earned) + width + 1, width)]
    axes.hist(earned, edges, color=document.COLOURS[0], edgecolor="white")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    yield Plot(
        "Figure 6. How the feedback is spread",
        f"{source}, and earned {point['feedback_rows']:,} labels.",
        figure,
    )
    figure, (axes,) = document.panels([""], x, "F1 of the class, %")
    axes.scatter(earned, 100 * np.array(f1, float), 18, document.COLOURS[0], alpha=0.7)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    yield Plot(
        "Figure 7. Each novel class's F1 against its feedback",
        f"{source}, and {strategy} learned the feedback.",
        figure,
    )


def markdown(results: Results) -> str:
    return "# NoveltyTask\n\n" + document.markdown([*summaries(results), *details(results)])


def page(results: Results) -> str:
    return document.page(
        "novelty_task.html",
        results=results,
        summaries=list(summaries(results)),
        details=details(results),
        plots=[list(detection_plots(results)), list(accommodation_plots(results))],
        settings=json.dumps(results["config"], indent=2, ensure_ascii=False),
    )
