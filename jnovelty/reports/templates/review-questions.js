// The live page's views of one text at a time: the model's questions, and the audit.

const RECENT = 200;
const AUDIT_GOAL = 150;
const REASONS = {
  unexplained: "No class explains this text or those around it. It may start a new one.",
  doubtful: "This text lies between classes.",
};

const DOUBTFUL_SET = "One of this text's labels is in doubt.";
const MARKED = "The marked request fits no class. Your answer is for that request.";
const MARKED_IN_SET = "The marked request fits no class. Name it, and keep the labels of the rest.";

// The server's latest: { questions, audit, left }. The first two are each the next text, or null.
let advice = null;

function drawAnswers(answered, name, reopened) {
  const recent = answered.slice(0, RECENT);
  const current = recent.includes(reopened) ? reopened : null;
  const entry = (row, title, state, className) => {
    const spans = Object.entries({ title, state }).map(([part, words]) => element("span", { className: part }, words));
    const place = { value: row, ariaCurrent: row === current, tabIndex: row === current ? 0 : -1 };
    return element("button", { className, ...place, onclick: () => view.open(row) }, ...spans);
  };
  const entries = recent.map((row) => {
    const label = work[name].get(row);
    return entry(row, titleOf(label) || "skipped", data.texts[row].slice(0, 200), label && !isOutOfScope(label) ? "named" : "passed");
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

// What a suggestion would do, unless it simply names a class.
function noteOn(label, inAudit) {
  if (!label || label === JUNK) return "";
  if (isOutOfScope(label)) return "out of scope";
  if (!isUntaught(label)) return "";
  if (inAudit) return "no class: counts as novel";
  const like = lookalike(label);
  return like ? `a new class, much like ${like}` : "a new class";
}

// In a set, a suggestion is picked or taken off. Otherwise it is the answer.
function drawSuggestions(subject, paused) {
  const picks = picksOf(subject);
  [...$("suggestions").children].forEach((button, at) => {
    const name = subject.choices[at];
    const isWhole = subject.marked && !data.several && data.trained.includes(name);
    button.querySelector("bdi").textContent = name ?? "";
    button.querySelector("span").textContent = isWhole ? "labels the whole message" : noteOn(name, subject.audit);
    button.disabled = paused || name === undefined;
    button.hidden = at >= 3 && !data.several;
    button.ariaPressed = isSet(subject) ? picks.includes(name) : null;
  });
  $("suggestions").className = data.several ? "several" : subject.label || isSet(subject) ? "" : "unanswered";
  $("whole").hidden = !(data.several && subject.audit);
  $("whole").disabled = paused || !subject.suggested?.length;
  $("whole").querySelector("bdi").textContent = quoted(subject.suggested);
}

function drawQuestion(text, request) {
  const shown = element("span", {}, ...withMark(text, request));
  if (shown.isEqualNode($("question").firstChild)) return;
  $("question").replaceChildren(shown);
  $("question").scrollTop = 0;
  if (request) scrollWithin($("question"), shown.querySelector("mark"));
}

// A sentence if the audit and the other work give a text different labels.
function conflictOn(row) {
  const [audited, other] = [work.audit.get(row), labelOf(row)];
  if (!audited || !other || audited === other) return "";
  return `It is ${quoted(audited)} in the audit and ${quoted(other)} elsewhere. Only the audit's answer counts.`;
}

// `name` is the field of the work that the answers go to.
function askingView(viewName, name, noun, drawSide) {
  const inAudit = name === "audit";
  const offered = new Map(); // the `suggestions` and the `set` for each text, as they were when it was shown
  let next = null; // it stays while it is open, whatever another tab does
  let reopened = null; // a row that is shown in place of the next text

  function answered() {
    const rows = changes.filter((change) => change.view === viewName).map(({ edits }) => edits[0].rows[0]);
    return [...new Set(rows.reverse())].filter((row) => work[name].has(row));
  }

  const isOpen = (row) => !work[name].has(row) && (inAudit || !labelOf(row));
  const current = () => reopened ?? next?.row;
  // While the next text is on its way, the key has no row.
  const keyOfRow = (row) => (row === undefined ? viewName : `${viewName} ${row}`);
  const requestOf = (row) => (inAudit ? undefined : data.requests[row]); // the audit takes a message whole
  const hasDraft = (text) => text !== null && drafts.has(keyOfRow(text.row));

  function open(row) {
    reopened = row;
    draw();
    self.rest();
    sync();
  }

  // Moves on once the text is answered, unless a name is being typed for it here.
  function advance() {
    if (next && !isOpen(next.row)) {
      if (reopened === null && hasDraft(next)) {
        reopened = next.row;
        tell("Another tab has answered this text. Enter puts your name in place of that answer.");
      }
      next = null;
    }
    if (next || !isSettled()) return;
    next = advice[viewName];
    if (next) offered.set(next.row, next);
    // Letters that were typed while the text was on its way are the start of its name.
    if (next && isTyping() && reopened === null) moveDraft(keyOfRow(), keyOfRow(next.row));
    setDraft(keyOfRow());
  }

  function aboutText(row) {
    if (row === undefined) return "";
    let words = inAudit ? "Drawn at random from the pool. What is its class?" : REASONS[next?.reason];
    if (data.several && inAudit) words = "Drawn at random from the pool. What are all its labels?";
    if (data.several && next?.reason === "doubtful") words = DOUBTFUL_SET;
    if (reopened !== null) words = isOpen(row) ? "You began to type a name for this text." : "You can change this answer.";
    if (requestOf(row)) words = data.several ? MARKED_IN_SET : MARKED;
    return copiesOf(row) > 1 ? `${words} It comes ${figure(copiesOf(row))} times.` : words;
  }

  function drawText() {
    advance();
    const [row, done] = [current(), answered()];
    const ended = row === undefined && isSettled();
    const paused = row === undefined || unread.has("subject");
    $("heading").textContent = ended ? "Nothing is left to ask" : `${noun} ${done.length - done.indexOf(reopened)}`;
    $("about").textContent = aboutText(row);
    const text = ended ? "Finish to teach the model what you have labelled." : (data.texts[row] ?? "…");
    drawQuestion(text, requestOf(row));
    $("question").className = row === undefined ? "size" : "";
    drawSuggestions(self.subject(), paused);
    $("outside").disabled = $("skip").disabled = paused;
    drawAnswers(done, name, reopened);
    drawSide();
  }

  const self = {
    name: viewName,
    subject() {
      const row = current();
      const label = work[name].get(row);
      const { suggestions: choices = [], set: suggested } = offered.get(row) ?? {};
      // In the audit nothing is picked at first, so that Enter cannot pass the model's own answer unread.
      const set = data.several ? ((!inAudit && suggested) || []) : undefined;
      const waiting = row === undefined || !(row in data.texts);
      let hint = waiting ? "" : `${choices.length ? "None of these? " : ""}Press N and type a class, old or new.`;
      if (label) hint = conflictOn(row) || `Your answer is ${quoted(label)}. Enter keeps it.`;
      const absent = row === undefined && isSettled();
      const offers = { suggestion: choices[0], choices, set, suggested, prompt: "Another class" };
      return { key: keyOfRow(row), label, ...offers, hint, waiting, absent, audit: inAudit, marked: Boolean(requestOf(row)) };
    },
    decide(label, typing) {
      const row = current();
      if (row === undefined) return;
      const old = work[name].get(row);
      if (label !== old) record(...naming(name, [row], label, old));
      const said = label ? `Labelled the last text ${quoted(label)}.` : label === null ? "Cleared that answer." : "Skipped the last text.";
      tell(`${said} ${conflictOn(row)}`.trim());
      dropDraft();
      self.leave();
      draw();
      typing ? startTyping() : self.rest();
    },
    leave() {
      reopened = null;
      if (!hasDraft(next)) next = null;
    },
    resume(kind, [row]) {
      if (kind === viewName && row !== next?.row) reopened = row;
      return kind === viewName;
    },
    // The model has changed, so its suggestions are no longer of use.
    forgetAdvice() {
      offered.clear();
      if (!hasDraft(next)) next = null;
    },
    // The row that is shown, if the server has yet to suggest labels for it.
    lacksSuggestions: () => (offered.has(current()) ? undefined : current()),
    offer: (row, { suggestions, set }) => offered.set(row, { suggestions, set }),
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
      m: () => $("whole").hidden || $("whole").click(),
      ...digitKeys((at) => $("suggestions").children[at]?.click()),
    },
  };
  return self;
}

views.questions = askingView("questions", "label", "Question", drawLeft);
views.audit = askingView("audit", "audit", "Audit text", drawAudit);

[...$("suggestions").children].forEach((button, at) => {
  button.onclick = once(() => {
    const subject = view.subject();
    if (!isSet(subject)) return view.decide(subject.choices[at]);
    togglePick(subject.choices[at]);
    view.rest(); // so that Enter saves, and does not press this button again
  });
});
$("whole").onclick = once(() => view.decide(labelFrom(view.subject().suggested)));
$("outside").onclick = once(() => view.decide(JUNK));
$("skip").onclick = once(() => view.decide(false));
