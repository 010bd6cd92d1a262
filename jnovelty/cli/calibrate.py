"""`jnovelty calibrate`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import show, show_json
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source


@click.command()
@options.model
@options.rate
@options.precision
@options.out_of_scope
@click.option(
    "--replace", is_flag=True, help="Let this audit alone set the threshold, and no earlier one."
)
@options.as_json
@options.table("[AUDIT]")
def calibrate(
    source: Source,
    path: Path,
    rate: float | None,
    precision: float | None,
    out_of_scope: tuple[str, ...],
    replace: bool,
    as_json: bool,
) -> None:
    """Set the threshold on real traffic, and store the model's rule.

    AUDIT is a random sample of the traffic, labelled: 150 texts are a start. A label that the
    model does not know counts as novel. Without AUDIT, only the rule changes.
    """
    from jnovelty.api import stored
    from jnovelty.api.model import Model
    from jnovelty.inference.rules import Rule
    from jnovelty.tables import reading

    def change(old: stored.Stored) -> Model:
        audit = reading.rows_of(old.read(source, labelled=True)) if source.path else None
        return old.calibrated(audit, Rule(rate, precision=precision), out_of_scope, replace)

    model = stored.update(path, change)
    report = model.history[-1]
    if as_json:
        show_json(report | {"model": str(model.path), "version": model.version})
        return
    if report["audit_rows"]:
        texts = counted(report["audit_rows"], "text")
        show(f"The audit has {texts}, {report['audit_novel']:,} of them novel.")
    show(f"The rule is {worded(report['rule'])}.")
    for when in ("before", "after"):
        if own := report[when]:
            low, high = own["interval"]
            show(
                f"False alarms {when}: {own['false_alarm_rate']:.1%} "
                f"(90% interval: {low:.1%} to {high:.1%})."
            )
    if report["routed"] is not None:
        show(f"It routes {report['routed']:.0%} of the audit's texts.")
    if best := report["highest_precision"]:
        show(f"The audit supports a --target-precision of up to {best:g}.")
    if finer := report["finer"]:
        show(
            f"To know the rate within {100 * finer['within']:g} points, "
            f"label about {finer['more_labels']:,} more texts."
        )
    show(saved(model))


def worded(rule: dict[str, Any]) -> str:
    if precision := rule.get("target_precision"):
        return f"a precision of {precision:g}"
    return f"a false-alarm rate of {rule['false_alarm_rate']:g}"
