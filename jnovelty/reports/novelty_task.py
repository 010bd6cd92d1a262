"""The NoveltyTask's results in the shape of the paper's tables and its figures 2 to 8."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jnovelty.reports import document
from jnovelty.reports.document import Plot, Table, percent

Results: TypeAlias = dict[str, Any]

_GROUPS = ("known", "novel", "overall")
_FIGURES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
_MOST_BINS = 16  # in the histogram of feedback


class _Line(NamedTuple):
    """A curve's points, and the group and figure to read from each."""

    points: list[dict[str, Any]]
    group: str
    figure: str


def summaries(results: Results) -> Iterator[Table]:
    """Yield the main figures of detection, and those of accommodation if it was run."""
    yield _detection_summary(results)
    if any(results["accommodation"].values()):
        yield _accommodation_summary(results)


def _detection_summary(results: Results) -> Table:
    budget = results["data"]["novel_detection_rows"]
    rows = []
    for method, curve in results["detection"].items():
        row = [method, percent(curve["auroc"]), percent(curve["known_accuracy"])]
        rows.append(row + _overall_cells(curve, budget))
    header = ["method", "AUROC", "known accuracy", *_overall_header(budget)]
    return Table("Detection, in percent", header, rows)


def _accommodation_summary(results: Results) -> Table:
    """Make a row for each strategy and method, at the largest budget."""
    entries = []
    for strategy, curves in results["accommodation"].items():
        entries += [(strategy, method, curve) for method, curve in curves.items()]
    _, _, first_curve = entries[0]
    budget = first_curve["budgets"][-1]["budget"]

    rows = []
    for strategy, method, curve in entries:
        last_point = curve["budgets"][-1]
        f1_by_group = [percent(last_point[group]["f1"]) for group in ("known", "novel")]
        rows.append([strategy, method, *_overall_cells(curve, budget), *f1_by_group])
    header = ["strategy", "method", *_overall_header(budget), "known F1", "novel F1"]
    return Table("Accommodation, in percent", header, rows)


def _overall_header(budget: int) -> list[str]:
    return ["area under F1", f"F1 at {budget:,}", "macro-F1 there"]


def _overall_cells(curve: dict[str, Any], budget: int) -> list[str]:
    """Return the area under a curve's overall F1, and its F1 and macro-F1 at one budget."""
    overall = next(point["overall"] for point in curve["budgets"] if point["budget"] == budget)
    area = curve["auc"]["overall"]["f1"]
    return [percent(area), percent(overall["f1"]), percent(overall["macro_f1"])]


def details(results: Results) -> Iterator[Table]:
    """Yield a table of every figure for detection, and one for each strategy of accommodation."""
    yield _detailed_table("Detection", results["detection"])
    for strategy, curves in results["accommodation"].items():
        yield _detailed_table(f"Accommodation: {strategy}", curves)


def _detailed_table(title: str, curves: dict[str, Any]) -> Table:
    """List the paper's nine columns for each method and budget, then the usual macro-F1."""
    rows = []
    for method, curve in curves.items():
        points = {f"{point['budget']:,}": point for point in curve["budgets"]}
        points["area"] = curve["auc"]
        for budget, point in points.items():
            figures = [percent(point[group][name]) for group in _GROUPS for name in _FIGURES]
            rows.append([method, budget, *figures, percent(point["overall"]["macro_f1"])])
    header = [f"{group} {name}" for group in _GROUPS for name in ("P", "R", "F1")]
    return Table(title, ["method", "budget", *header, "macro-F1"], rows)


def _draw_lines(lines_by_panel: Mapping[str, Mapping[str, _Line]], y_label: str) -> Figure:
    """Draw each panel's labelled lines against the budget, in percent."""
    figure, panels = document.panels(list(lines_by_panel), "texts flagged as novel", y_label)
    for axes, lines in zip(panels, lines_by_panel.values(), strict=True):
        for index, (label, line) in enumerate(lines.items()):
            budgets = [point["budget"] for point in line.points]
            values = [100 * point[line.group][line.figure] for point in line.points]
            axes.plot(budgets, values, label=label, **document.style(index))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    document.legend(figure)
    return figure


def _draw_each_figure(curves: Mapping[str, Any], group: str, y_label: str) -> Figure:
    """Draw one group's precision, recall and F1 in a panel each, with a line for each curve."""
    panels = {}
    for name, title in _FIGURES.items():
        panels[title] = {
            label: _Line(curve["budgets"], group, name) for label, curve in curves.items()
        }
    return _draw_lines(panels, y_label)


def _preferred(name: str, among: Mapping[str, Any]) -> str:
    """Return the name that the paper's figure shows if it was run, and otherwise the first."""
    return name if name in among else next(iter(among))


def detection_plots(results: Results) -> Iterator[Plot]:
    """Yield the paper's figures 2 and 3."""
    curves = results["detection"]
    yield Plot(
        "Figure 2. Detection by each method",
        "Means over the known classes and one novel class.",
        _draw_each_figure(curves, "overall", "overall, %"),
    )

    method = _preferred("maxprob", curves)
    panels = {}
    for name, title in _FIGURES.items():
        panels[title] = {group: _Line(curves[method]["budgets"], group, name) for group in _GROUPS}
    yield Plot(
        f"Figure 3. Detection by {method}, on known and novel texts",
        "The novel texts are one class among many, so overall lies close to known.",
        _draw_lines(panels, "%"),
    )


def accommodation_plots(results: Results) -> Iterator[Plot]:
    """Yield the paper's figures 4 to 8, if accommodation was run."""
    strategies = results["accommodation"]
    if not strategies:
        return
    yield _strategies_plot(strategies)

    strategy = _preferred("retrain", strategies)
    method = _preferred("maxprob", strategies[strategy])
    curve_by_strategy = {name: curves[method] for name, curves in strategies.items()}
    yield Plot(
        "Figure 5. Forgetting",
        f"The known classes after learning {method}'s feedback. Low recall is forgetting.",
        _draw_each_figure(curve_by_strategy, "known", "known classes, %"),
    )
    last_point = curve_by_strategy[strategy]["budgets"][-1]
    yield _feedback_histogram(last_point, method)
    yield _f1_against_feedback(last_point, method, strategy)
    yield _known_against_novel(curve_by_strategy, method)


def _strategies_plot(strategies: dict[str, Any]) -> Plot:
    panels = {}
    for strategy, curves in strategies.items():
        panels[strategy] = {
            method: _Line(curve["budgets"], "overall", "f1") for method, curve in curves.items()
        }
    return Plot(
        "Figure 4. Accommodation by each strategy",
        "Each line is the feedback that one detector earned.",
        _draw_lines(panels, "overall F1, %"),
    )


def _feedback_histogram(point: dict[str, Any], method: str) -> Plot:
    counts = point["per_novel_class"]["feedback_rows"]
    width = (max(counts) - min(counts)) // _MOST_BINS + 1  # whole, so that bins are equally wide
    edges = [edge - 0.5 for edge in range(min(counts), max(counts) + width + 1, width)]
    figure, (axes,) = document.panels([""], "feedback texts of the class", "novel classes")
    axes.hist(counts, edges, color=document.COLOURS[0], edgecolor="white")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return Plot(
        "Figure 6. How the feedback is spread",
        f"{method} flagged {point['budget']:,} texts, "
        f"and earned {point['feedback_rows']:,} labels.",
        figure,
    )


def _f1_against_feedback(point: dict[str, Any], method: str, strategy: str) -> Plot:
    counts = point["per_novel_class"]["feedback_rows"]
    f1 = 100 * np.array(point["per_novel_class"]["f1"], float)
    figure, (axes,) = document.panels([""], "feedback texts of the class", "F1 of the class, %")
    axes.scatter(counts, f1, 18, document.COLOURS[0], alpha=0.7)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return Plot(
        "Figure 7. Each novel class's F1 against its feedback",
        f"{method} flagged {point['budget']:,} texts, and {strategy} learned the feedback.",
        figure,
    )


def _known_against_novel(curve_by_strategy: dict[str, Any], method: str) -> Plot:
    panels = {}
    for strategy, curve in curve_by_strategy.items():
        panels[strategy] = {
            group: _Line(curve["budgets"], group, "f1") for group in ("known", "novel")
        }
    return Plot(
        "Figure 8. Known against novel classes",
        f"After learning {method}'s feedback.",
        _draw_lines(panels, "F1, %"),
    )


def markdown(results: Results) -> str:
    """Return all the tables as Markdown."""
    return "# NoveltyTask\n\n" + document.markdown([*summaries(results), *details(results)])


def page(results: Results) -> str:
    """Return the tables, the plots and the settings as one HTML page."""
    return document.page(
        "novelty_task.html",
        results=results,
        summaries=list(summaries(results)),
        details=details(results),
        plots=[list(detection_plots(results)), list(accommodation_plots(results))],
        settings=json.dumps(results["config"], indent=2, ensure_ascii=False),
    )
