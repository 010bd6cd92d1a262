// Finishing the live review: what would change, and then the new version.

const PLAN_TITLE = data.first ? "The model that you will get" : "What will change";

let plan = null;
let asking = 0; // only the latest request's answer is shown
let saving = false;
// The server stops soon after it has saved, which a tab in the background would miss.
const otherTabs = new BroadcastChannel(`jnovelty-review-${data.key}`);

const paragraph = (className, ...words) => element("p", { className }, ...words);

function effectsOf(rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th", ["", "before", "after"]), ...rows.map((cells) => line("td", cells)));
}

function countsOf([title, counts]) {
  const chip = ([label, count]) => element("span", {}, element("bdi", {}, label), ` ${figure(count)}`);
  return counts.length ? [element("h3", {}, title), paragraph("counts", ...counts.map(chip))] : [];
}

function conflictsOf(conflicts) {
  if (!conflicts.length) return [];
  const line = ([text, audited, other]) =>
    paragraph("remark", element("bdi", {}, text.slice(0, 200)), `: ${quoted(audited)} in the audit, ${quoted(other)} elsewhere.`);
  const warning = `You gave ${counted(conflicts.length, "text")} two different answers. Only the audit's answer is saved.`;
  return [paragraph("warning", warning), ...conflicts.map(line)];
}

function drawPlan(title, ...parts) {
  $("finish-title").textContent = title;
  $("plan").replaceChildren(...parts);
  $("write").disabled = !plan || Boolean(plan.refusal);
  $("to-audit").hidden = !plan?.offersAudit;
}

// What is on show, or on its way, no longer fits the choices, and so cannot be saved.
function dropPlan() {
  clearTimeout(tickTimer);
  asking += 1;
  plan = null;
  drawPlan(PLAN_TITLE, paragraph("size", data.first ? "Training a model on your labels…" : "Trying your labels on a copy of the model…"));
}

async function preview(note = "") {
  dropPlan();
  const turn = asking;
  await sync();
  const choices = { adapt: $("adapt").checked, relabel: Object.fromEntries(ticks) };
  const answer = await call("preview", choices).catch((error) => ({ error }));
  if (turn !== asking || ended) return;
  const warnings = (...all) => all.filter(Boolean).map((words) => paragraph("warning", words));
  if (answer.error) return drawPlan("Nothing can be saved yet", ...warnings(answer.error.message, draftsWarning()));
  plan = answer;
  drawSplits(plan.splits);
  drawPlan(
    plan.refusal ? "This cannot be saved" : PLAN_TITLE,
    ...warnings(note, plan.refusal, draftsWarning()),
    ...conflictsOf(plan.conflicts),
    ...plan.summary.map((words) => paragraph("", words)),
    ...(plan.notices.length ? [paragraph("warning", `Read the ${counted(plan.notices.length, "warning")} at the end.`)] : []),
    ...(plan.effects.length ? [effectsOf(plan.effects)] : []),
    ...Object.entries({ "New classes": plan.added, [data.first ? "Of no class" : "More examples"]: plan.extended }).flatMap(countsOf),
    ...(plan.notices.length ? [element("h3", {}, "Warnings")] : []),
    ...plan.notices.map((words) => paragraph("remark", words)),
  );
}

function setSaving(now) {
  saving = now;
  for (const id of ["write", "back", "to-audit", "adapt", "splits"]) $(id).disabled = now;
}

// Ends the page with the server's word on what it saved, whichever tab asked for that.
function showSaved(saved) {
  if (ended) return;
  ended = true;
  otherTabs.postMessage(saved);
  const late = unsent.length ? [paragraph("warning", `Your last ${counted(unsent.length, "change")} here came too late for it.`)] : [];
  const again = data.first ? "For another round, run it again without --new." : "Run it again for another round. To go back, use jnovelty rollback.";
  const next = `The review has ended, and you can close this page. ${again}`;
  $("choices").hidden = true;
  drawSplits([]);
  drawPlan("The model has learned", paragraph("", saved), ...late, paragraph("size", next));
  if (!$("finish").open) $("finish").showModal();
  draw();
}

async function write() {
  setSaving(true);
  $("finish-title").textContent = "Saving…";
  const error = await call("finish", { plan: plan.id }).then(() => null, (failure) => failure);
  if (error && !error.status) {
    // Only the reply may have been lost, so ask again. A look that is under way may be from before.
    await syncing;
    await sync();
  }
  setSaving(false);
  if (ended) return;
  if (error.status) return preview(error.message);
  if (!fault) return preview("The request did not reach the server, so nothing was saved.");
  plan = null;
  const advice = "The server stops once it has saved. Its terminal says whether it did, and so does jnovelty info. If it did not, your work is kept.";
  drawPlan("No reply came", paragraph("warning", advice));
}

function finish() {
  $("adapt").parentElement.hidden = !data.mayAdapt;
  $("finish").showModal();
  $("finish-title").focus();
  preview();
}

$("adapt").onchange = () => preview();
$("back").onclick = () => $("finish").close();
$("to-audit").onclick = () => {
  $("finish").close();
  visit("audit");
};
$("write").onclick = once(write);
// Esc must not hide the result.
$("finish").onclose = () => (ended || saving ? $("finish").showModal() : view.rest());
otherTabs.onmessage = (event) => showSaved(event.data);
