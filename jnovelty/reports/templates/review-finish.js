// Finishing the live review: what would change, and then the new version.

let plan = null;
let asking = 0; // only the latest request's answer is shown

const paragraph = (className, ...words) => element("p", { className }, ...words);

function effectsOf(rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th", ["", "before", "after"]), ...rows.map((cells) => line("td", cells)));
}

function countsOf([title, counts]) {
  const chip = ([label, count]) => element("span", {}, element("bdi", {}, label), ` ${figure(count)}`);
  return counts.length ? [element("h3", {}, title), paragraph("counts", ...counts.map(chip))] : [];
}

function drawPlan(title, ...parts) {
  $("finish-title").textContent = title;
  $("plan").replaceChildren(...parts);
  $("write").disabled = !plan || Boolean(plan.refusal);
}

async function preview(note = "") {
  const turn = ++asking;
  plan = null;
  drawPlan("What will change", paragraph("size", "Trying your labels on a copy of the model…"));
  await sync();
  const answer = await call("preview", { adapt: $("adapt").checked }).catch((error) => ({ error }));
  if (turn !== asking) return;
  if (answer.error) return drawPlan("Nothing can be saved yet", paragraph("warning", answer.error.message));
  plan = answer;
  drawPlan(
    plan.refusal ? "This cannot be saved" : "What will change",
    ...[note, plan.refusal].filter(Boolean).map((words) => paragraph("warning", words)),
    ...plan.summary.map((words) => paragraph("", words)),
    ...(plan.notices.length ? [paragraph("warning", `Read the ${counted(plan.notices.length, "warning")} at the end.`)] : []),
    effectsOf(plan.effects),
    ...Object.entries({ "New classes": plan.added, "More examples": plan.extended }).flatMap(countsOf),
    ...(plan.notices.length ? [element("h3", {}, "Warnings")] : []),
    ...plan.notices.map((words) => paragraph("remark", words)),
  );
}

function setBusy(busy) {
  for (const id of ["write", "back", "adapt"]) $(id).disabled = busy;
}

async function write() {
  setBusy(true);
  try {
    const { saved } = await call("finish", { plan: plan.id });
    ended = true;
    $("choices").hidden = true;
    const next = "The review has ended, and you can close this page. Run it again for another round. To go back, use jnovelty rollback.";
    drawPlan("The model has learned", paragraph("", saved), paragraph("size", next));
    draw();
  } catch (error) {
    setBusy(false);
    preview(error.message);
  }
}

function finish() {
  view.leave();
  draw();
  $("finish").showModal();
  $("finish-title").focus();
  preview();
}

$("adapt").onchange = () => preview();
$("back").onclick = () => $("finish").close();
$("write").onclick = once(write);
$("finish").onclose = () => (ended ? $("finish").showModal() : view.rest());
