"""Learning from unlabelled traffic, where that helps."""

from dataclasses import replace

import numpy as np

from jnovelty.actions import edit
from jnovelty.core.errors import counted
from jnovelty.core.metrics import auroc
from jnovelty.core.notices import muted, notify
from jnovelty.core.rows import Encoded, Keys, Role, as_rows
from jnovelty.fitting import detect, guesses, refit
from jnovelty.fitting.state import Parts, event
from jnovelty.inference.standard import Outcome
from jnovelty.inference.surplus import REWORDED, STEADY
from jnovelty.inspection import drift

MOST_TRAFFIC = 5_000
_FEWEST_AUDITED = 10  # known texts, and novel ones, to compare two models by
_GAIN = 0.01  # in AUROC, that overrules a verdict of rewording
_REWORDED = (
    "known classes are worded differently in this traffic, and would be learned as novel. "
    "Label a random sample for `calibrate` first, or add --force"
)


def adapt(old: Parts, given: Encoded, source: str, force: bool = False) -> Parts:
    """If it would not help, `old` itself, and a notice of why."""
    method = old.detectors[old.config.methods[0]].method
    if not method.rejects or old.rows.has_names:
        return _declined(old, f"{method.name} cannot learn from traffic in this model")
    is_erased = old.erased.contains(given.ids)
    if is_erased.any():
        left_out = counted(int(is_erased.sum()), "row")
        notify("left-out", f"{source}: left out {left_out} whose text was erased from the model")
        if is_erased.all():
            return _declined(old, "no text of the traffic is left")
        given = given.take(~is_erased)
    rows = len(given)
    with muted("capped"):
        guessed, verdict = _looked_at(old, given, source)
    if verdict == STEADY and not len(guessed):
        return _declined(old, "the traffic is steady, so it has nothing to teach")
    before = _audited_auroc(old)
    if verdict == REWORDED and before is None and not force:
        if not len(guessed):
            return _declined(old, _REWORDED)
        notify(
            "reworded",
            "only the texts with guessed labels are kept. The others look like known classes in "
            "other words, and would be learned as novel",
        )
        given = given.take(np.isin(given.ids, guessed))
    parts = refit.refitted(_with_traffic(old, given))
    after, fitted = _audited_auroc(parts), parts.detectors[method.name]
    if not force and before is not None and after is not None:
        change = f"the audit's AUROC would go from {before:.3f} to {after:.3f}"
        # Guessed labels are for accuracy, and may cost a little of the AUROC.
        if after < before + _GAIN * (1 if verdict == REWORDED else -min(len(guessed), 1)):
            return _declined(old, f"{change}, which shows no gain. To adapt anyway, add --force")
    entry = event(
        "adapt",
        rows=rows,
        verdict=verdict,
        kept=int(parts.aside.of_role(Role.TRAFFIC).sum()),
        taught=len(fitted.guessed),
        audit_auroc=None if before is None else {"before": before, "after": after},
    )
    return replace(parts, history=(*old.history, entry))


def _looked_at(old: Parts, given: Encoded, source: str) -> tuple[Keys, str]:
    """The ids of the texts that would get guessed labels, and the verdict on the traffic."""
    verdict = drift.drift(old, given, source)["verdict"]
    if old.original.all():
        return given.ids[:0], verdict
    parts, fitted = _with_traffic(old, given), old.detectors[old.config.methods[0]]
    traffic = parts.aside.take(parts.aside.of_role(Role.TRAFFIC))
    scored = detect.score(old, fitted, traffic)
    guessed = guesses.of_added_classes(parts, fitted, (scored.score, scored.nearest))[0] >= 0
    if verdict == REWORDED and guessed.any():
        # Texts of classes that have only a few labels look reworded too, so judge the others.
        rest = traffic.take(~guessed & old.original[scored.nearest])
        with muted():
            verdict = drift.drift(old, rest, source)["verdict"] if len(rest) else STEADY
    return traffic.ids[guessed], verdict


def _declined(parts: Parts, reason: str) -> Parts:
    notify("unchanged", f"the model is unchanged: {reason}")
    return parts


def _audited_auroc(parts: Parts) -> float | None:
    fitted = parts.detectors[parts.config.methods[0]]
    novel = fitted.outcomes >= Outcome.OUT_OF_SCOPE
    return (
        auroc(novel, fitted.audit) if min(novel.sum(), (~novel).sum()) >= _FEWEST_AUDITED else None
    )


def _with_traffic(parts: Parts, given: Encoded) -> Parts:
    """One of each text, the newest first. The order of the hashes makes any cut a fair sample."""
    rows, order = parts.all_rows, np.argsort(given.ids, kind="stable")
    new = as_rows(given, np.full(len(given), "", object), Role.TRAFFIC).take(order)
    traffic = new.extended(rows.take(rows.of_role(Role.TRAFFIC)))
    first = np.sort(np.unique(traffic.copies, return_index=True)[1])
    first = first[~np.isin(traffic.copies[first], parts.labelled_copies) & ~traffic.blank[first]]
    if len(first) > MOST_TRAFFIC:
        left = counted(len(first) - MOST_TRAFFIC, "text")
        notify(
            "capped",
            f"a model holds {MOST_TRAFFIC:,} texts of traffic, the newest. That leaves out {left}",
        )
    kept = traffic.take(first[:MOST_TRAFFIC])
    return edit.with_rows(parts, rows.take(~rows.of_role(Role.TRAFFIC)).extended(kept))
