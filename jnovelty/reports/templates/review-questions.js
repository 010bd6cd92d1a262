// The live page's views of one text at a time: the model's questions, and the audit.

const RECENT = 200;
const AUDIT_GOAL = 150;
const REASONS = {
  unexplained: "No class explains this text or those around it. It may start a new one.",
  doubtful: "This text lies between classes.",
};

// The server's latest: { questions, audit, left }. The first two are each the next text, or null.
let advice = null;

function drawAnswers(answered, name, current) {
  const entry = (row, title, state, className) => {
    const spans = Object.entries({ title, state }).map(([part, words]) => element("span", { className: part }, words));
    const place = { value: row, ariaCurrent: row === current, tabIndex: row === current ? 0 : -1 };
    return element("button", { className, ...place, onclick: () => view.open(row) }, ...spans);
  };
  const entries = answered.slice(0, RECENT).map((row) => {
    const label = work[name].get(row);
    return entry(row, label || "skipped", data.texts[row].slice(0, 200), label && label !== JUNK ? "named" : "passed");
  });
  const hint = answered.length ? "Open an answer to change it." : "Your answers will show below.";
  update($("answers"), entry(null, "The next text", hint, ""), ...entries);
}

function drawProgress(title, figures, verdict) {
  const tile = ([count, words]) => element("p", {}, element("b", {}, count === undefined ? "…" : figure(count)), words);
  $("left-title").textContent = title;
  $("left").replaceChildren(...figures.map(tile));
  $("verdict").textContent = verdict;
  const found = [...given].filter(([label]) => isNew(label)).reverse();
  const line = ([label, count]) => element("p", {}, element("bdi", {}, label), element("span", { className: "size" }, figure(count)));
  $("found").replaceChildren(...(found.length ? found.map(line) : [element("p", { className: "size" }, "None yet. Type a name to start one.")]));
}

function drawLeft() {
  const { regions, unexplained, doubtful } = advice?.left ?? {};
  const figures = [
    [regions, `${regions === 1 ? "region" : "regions"} that no label explains`],
    [unexplained, `${unexplained === 1 ? "text" : "texts"} in ${regions === 1 ? "it" : "them"}`],
    [doubtful, `${doubtful === 1 ? "text" : "texts"} in doubt`],
  ];
  const verdict = regions
    ? "Each region may be a new class. Go on until none is left."
    : doubtful
      ? "A text in doubt can still be of a new class. Finish when your answers have stopped finding any."
      : "Nothing seems to be left. You can finish.";
  drawProgress("Left to find", figures, advice ? verdict : "");
}

function drawAudit() {
  const labelled = [...work.audit.values()].filter(Boolean).length;
  const figures = [[labelled, "labelled"], [work.audit.size - labelled, "skipped"], [Math.max(0, AUDIT_GOAL - labelled), `more for a start of ${AUDIT_GOAL}`]];
  drawProgress("The audit", figures, "A random sample sets the threshold for your real traffic. Skip as few as you can, or it is not random.");
}

// `name` is the field of the work that the answers go to.
function askingView(viewName, name, noun, drawSide) {
  const offered = new Map(); // the suggestions for each text, as they were when it was shown
  let next = null; // it stays while it is open, whatever another tab does
  let reopened = null;

  function answered() {
    const rows = changes.filter((change) => change.view === viewName).map(({ edits }) => edits[0].rows[0]);
    return [...new Set(rows.reverse())].filter((row) => work[name].has(row));
  }

  const isOpen = (row) => !work[name].has(row) && (name === "audit" || !labelOf(row));
  const current = () => reopened ?? next?.row;

  function open(row) {
    reopened = row;
    draw();
    own.rest();
  }

  function drawText() {
    if (next && !isOpen(next.row)) next = null;
    if (!next && isSettled() && (next = advice[viewName])) offered.set(next.row, next.suggestions);
    const [row, done] = [current(), answered()];
    const ended = row === undefined && isSettled();
    const why = name === "audit" ? "Drawn at random from the pool. What is its class?" : REASONS[next?.reason];
    const copies = copiesOf(row) > 1 ? ` It comes ${figure(copiesOf(row))} times.` : "";
    $("heading").textContent = ended ? "Nothing is left to ask" : `${noun} ${reopened === null ? done.length + 1 : done.length - done.indexOf(row)}`;
    $("about").textContent = row === undefined ? "" : (reopened === null ? why : "You can change this answer.") + copies;
    const text = ended ? "Finish to teach the model what you have labelled." : (data.texts[row] ?? "…");
    if ($("question").textContent !== text) Object.assign($("question"), { textContent: text, scrollTop: 0 });
    $("question").className = row === undefined ? "size" : "";
    [...$("suggestions").children].forEach((button, at) => {
      const label = offered.get(row)?.[at];
      button.querySelector("bdi").textContent = label ?? "";
      button.querySelector("span").textContent = label && !namesInUse().includes(label) ? "a new class" : "";
      button.disabled = label === undefined;
    });
    $("outside").disabled = $("skip").disabled = row === undefined;
    drawAnswers(done, name, reopened);
    drawSide();
  }

  const own = {
    name: viewName,
    subject() {
      const row = current();
      const choices = offered.get(row) ?? [];
      const hint = row === undefined ? "" : "None of these? Press N and type a class, old or new.";
      // One key for every next text, so that a name typed while it is on its way is kept.
      const key = `${viewName} ${reopened}`;
      const waiting = row === undefined;
      return { key, label: work[name].get(row), suggestion: choices[0], choices, prompt: "Another class", hint, waiting, absent: waiting && isSettled() };
    },
    decide(label, typing) {
      const row = current();
      if (row === undefined) return;
      record(...naming(name, [row], label, work[name].get(row)));
      tell(label ? `Labelled the last text ${quoted(label)}.` : label === null ? "Cleared that answer." : "Skipped the last text.");
      [next, reopened] = [null, null];
      dropTyped();
      draw();
      typing ? startTyping() : own.rest();
    },
    leave() {
      dropTyped();
      [next, reopened] = [null, null];
    },
    open,
    draw: drawText,
    rest() {
      $("question").focus({ preventScroll: true });
      scrollWithin($("answers"), $("answers").querySelector("[aria-current=true]"));
    },
    reveal: (row) => ([next, reopened] = [null, work[name].has(row) ? row : null]),
    step(by) {
      const rows = [null, ...answered().slice(0, RECENT)];
      const row = rows[rows.indexOf(reopened) + by];
      if (row !== undefined) open(row);
    },
    keys: {
      x: () => $("outside").click(),
      s: () => $("skip").click(),
      ...Object.fromEntries([...$("suggestions").children].map((button, at) => [at + 1, () => button.click()])),
    },
  };
  return own;
}

views.questions = askingView("questions", "label", "Question", drawLeft);
views.audit = askingView("audit", "audit", "Audit text", drawAudit);

[...$("suggestions").children].forEach((button, at) => {
  button.onclick = once(() => view.decide(view.subject().choices[at]));
});
$("outside").onclick = once(() => view.decide(JUNK));
$("skip").onclick = once(() => view.decide(false));
