"""Learning from unlabelled traffic, where that helps."""

import numpy as np

from jnovelty.actions import judging
from jnovelty.core.errors import counted
from jnovelty.core.history import new_entry
from jnovelty.core.kept import Kept
from jnovelty.core.metrics import auroc
from jnovelty.core.notices import muted, notify
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Encoded, Keys, Role, Rows, as_rows
from jnovelty.fitting import arrange, distillation, edits, pseudo_labels
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.plan import plan_rows
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import THIN, ModelState
from jnovelty.inference import surplus
from jnovelty.inference.verdicts import NEW_TOPICS, REWORDED, STEADY
from jnovelty.inspection.drift import drift

MOST_TRAFFIC = 5_000
_FEWEST_AUDITED = 10  # known texts, and novel ones, to compare two models by
_GAIN = 0.01  # in AUROC, that overrules a verdict of rewording
_MOST_MARGIN = 0.03  # for luck in the test of rewording. A batch of 1,000 texts has about that
_REWORDED = (
    "known classes are worded differently in this traffic, and would be learned as novel. "
    "Label a random sample for `calibrate` first, or add --force"
)
_UNLABELLED_TOPICS = (
    "its false-alarm rate rests on traffic that its labels cover, and this traffic has new topics. "
    "Label them first, with `ask` or `review`, or add --force"
)


def adapt(
    old: ModelState,
    given: Encoded,
    source: str,
    *,
    kept: Kept | None = None,
    force: bool = False,
    cache: RefitCache | None = None,
) -> ModelState:
    """Store traffic in the model, and learn from it.

    If that would not help, it returns `old` itself, with a notice of why.
    """
    method = old.default_detector.method
    if old.rows.has_names:
        return _declined(old, f"{method.name} cannot learn from traffic in this model")
    if old.has_tags:
        return _declined(old, "a model with many rows of several labels cannot learn from traffic")
    if not method.rejects:
        advice = "`train --from` with `--method kernel` gives one that can"
        return _declined(old, f"{method.name} cannot learn from traffic in this model. {advice}")
    given = old.encoder.refreshed(given)
    traffic = as_rows(given, np.full(len(given), "", object), Role.TRAFFIC, kept)
    is_erased = old.erased.cover(traffic.ids, traffic.kept)
    if is_erased.any():
        left_out = counted(int(is_erased.sum()), "row")
        by_text = old.erased.texts.contains(traffic.ids[is_erased]).all()
        what = "text" if by_text else "text or kept value"
        notify("left-out", f"{source}: left out {left_out} whose {what} was erased from the model")
        if is_erased.all():
            return _declined(old, "no text of the traffic is left")
        traffic = traffic.take(~is_erased)
    given_rows = len(traffic)

    with muted("capped"):
        guessed, verdict = _survey(old, traffic, source)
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
        traffic = traffic.take(np.isin(traffic.ids, guessed))

    model = _with_traffic(old, traffic)
    if distillation.learning_encoder(model):
        is_new = model.rows.of_role(Role.TRAFFIC) & ~np.isin(model.rows.ids, old.rows.ids)
        model = distillation.with_rows_learned(model, is_new)
        model = arrange.with_new_head(arrange.with_new_gate(model))  # most tokens may have moved
    model = refit(model, cache)
    if _spoils_rate(old, model, verdict) and not force:
        return _declined(old, _UNLABELLED_TOPICS)
    taught = len(model.default_detector.calibration.overrides.traffic)
    if not taught and not force:
        return _declined(old, "too few of the texts are novel to learn from without labels")
    after = _audited_auroc(model)
    least_gain = _least_gain(verdict, len(guessed))
    if before is not None and after is not None and after < before + least_gain and not force:
        return _declined(
            old,
            f"the audit's AUROC would go from {before:.3f} to {after:.3f}, which shows no gain. "
            "To adapt anyway, add --force",
        )
    entry = new_entry(
        "adapt",
        rows=given_rows,
        verdict=verdict,
        kept=int(model.rows.of_role(Role.TRAFFIC).sum()),
        taught=taught,
        audit_auroc=None if before is None else {"before": before, "after": after},
    )
    return judging.judged(old, model.with_change(entry), force)


def _spoils_rate(old: ModelState, new: ModelState, verdict: str) -> bool:
    """Tell whether a model whose rate rests on its traffic would get topics that have no label."""
    if not old.default_detector.calibration.on_traffic:
        return False
    was_just_taught = old.history[-1]["action"] == "accommodate"
    is_still_covered = new.default_detector.calibration.on_traffic
    return not is_still_covered or (verdict == NEW_TOPICS and not was_just_taught)


def _least_gain(verdict: str, guessed: int) -> float:
    """Return the change in the audit's AUROC that adapting must reach."""
    if verdict == REWORDED:
        return _GAIN
    return -_GAIN if guessed else 0  # guessed labels are for accuracy, and may cost a little


def _survey(old: ModelState, given: Rows, source: str) -> tuple[Keys, str]:
    """Return the ids of the texts that would get guessed labels, and the verdict on the traffic."""
    verdict = drift(old, given, source)["verdict"]
    if old.original.all() and verdict == NEW_TOPICS and _may_be_reworded(old, given):
        verdict = REWORDED
    if old.original.all() and (old.class_sizes >= THIN).all():
        return given.ids[:0], verdict
    model = _with_traffic(old, given)
    is_traffic = model.rows.of_role(Role.TRAFFIC)
    traffic = model.rows.take(is_traffic)
    scored = scorer_of(old).score_reading(traffic)
    prediction = Prediction(scored.score, scored.nearest)
    calibration = old.default_detector.calibration
    guessed = pseudo_labels.of_added_classes(model, calibration, prediction)[0] >= 0
    if verdict == REWORDED and guessed.any():
        # Texts of classes that have only a few labels look reworded too, so judge the others.
        others = traffic.take(~guessed & old.original[scored.nearest])
        with muted():
            verdict = drift(old, others, source)["verdict"] if len(others) else STEADY
    of_thin = pseudo_labels.of_thin_classes(model, plan_rows(model, old.default_detector.method))
    if of_thin:
        guessed |= of_thin.sure[is_traffic]
        if of_thin.is_covered and not (calibration.on_audit or calibration.on_traffic):
            verdict = STEADY  # it was judged against chosen texts, which are no fair sample
    return traffic.ids[guessed], verdict


def _may_be_reworded(model: ModelState, traffic: Rows) -> bool:
    """Tell whether a batch leans as reworded ones do, though it may be too small to prove it.

    With no audit, nothing else would stop the model from learning known classes as novel.
    """
    calibration = model.default_detector.calibration
    if calibration.on_audit:
        return False
    p_values = calibration.p_values(scorer_of(model).score_reading(traffic).score)
    return surplus.is_tilted(p_values, len(calibration), _MOST_MARGIN)


def _declined(model: ModelState, reason: str) -> ModelState:
    notify("unchanged", f"the model is unchanged: {reason}")
    return model


def _audited_auroc(model: ModelState) -> float | None:
    """Measure the default detector on the audit, if that has enough texts of both kinds."""
    audit = model.default_detector.calibration.audit
    if min(audit.is_novel.sum(), (~audit.is_novel).sum()) < _FEWEST_AUDITED:
        return None
    return auroc(audit.is_novel, audit.scores)


def _with_traffic(model: ModelState, given: Rows) -> ModelState:
    """Store one of each readable, unlabelled text, the newest first.

    The given texts go in the order of their hashes, which makes any cut a fair sample.
    """
    is_stored = model.rows.of_role(Role.TRAFFIC)
    stored = model.rows.take(is_stored)
    given = edits.with_values_of(given.take(np.argsort(given.ids, kind="stable")), stored)
    traffic = given.extended(stored)
    traffic = traffic.take(np.sort(np.unique(traffic.copies, return_index=True)[1]))
    traffic = traffic.take(~np.isin(traffic.copies, model.labelled_copies) & ~traffic.blank)
    if len(traffic) > MOST_TRAFFIC:
        left = counted(len(traffic) - MOST_TRAFFIC, "text")
        notify(
            "capped",
            f"a model holds {MOST_TRAFFIC:,} texts of traffic, the newest. That leaves out {left}",
        )
    rows = model.rows.take(~is_stored).extended(traffic.take(slice(MOST_TRAFFIC)))
    return arrange.with_rows(model, rows)
