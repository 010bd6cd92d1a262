// The list, the chosen group, and the keys. Users' texts only ever become text nodes.

const STRAGGLERS = data.groups.length; // they come last in the list
const PAGE = 100;
const $ = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const rowsOf = (group) =>
  (data.groups[group]?.rows ?? data.stragglers).filter((row) => copiesOf(row)[0] === row);

let chosen = 0;
let shown = data.typical;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const entries = [...data.groups, null].map((group, at) => {
  const parts = ["size", "title", "size", "state"].map((className) => element("span", { className }));
  parts[0].textContent = group ? at : "";
  return element("button", { onclick: () => choose(at) }, ...parts);
});
entries[STRAGGLERS].hidden = !data.stragglers.length;
$("groups").append(...entries);

function stateOf(group) {
  const name = decisions[group];
  if (!name) return name === JUNK ? "junk" : data.groups[group].keywords.join(", ");
  const others = decisions.flatMap((other, at) => (other === name && at !== group ? [at] : []));
  const kind = data.classes.includes(name) ? "✓ existing class" : "✓ new class";
  return others.length ? `${kind}, with group ${others.join(", ")}` : kind;
}

function drawList() {
  entries.forEach((entry, at) => {
    const [, title, size, state] = entry.children;
    const group = data.groups[at];
    entry.className = group ? statusOf(at) : "";
    entry.ariaCurrent = at === chosen;
    entry.tabIndex = at === chosen ? 0 : -1;
    title.textContent = group ? decisions[at] || group.name : "In no group";
    size.textContent = (group ? keptRows(at) : data.stragglers).length.toLocaleString("en");
    state.textContent = group ? stateOf(at) : "";
  });
  const [reviewed, labelled] = [decisions.filter((one) => one !== null).length, feedback().length];
  $("progress").textContent =
    `${reviewed} of ${counted(data.groups.length, "group")} reviewed · ` +
    `${counted(labelled, "text")} labelled`;
  $("undo").disabled = !changes.length;
  $("save").disabled = !data.groups.length;
  $("names").replaceChildren(
    ...[...new Set([...givenNames(), ...data.classes])].map((value) => element("option", { value })),
  );
}

function textLine(row) {
  const text = element("div", { dir: "auto" }, data.texts[row]);
  const line = element("div", { className: removed.has(row) ? "text removed" : "text" }, text);
  const copies = copiesOf(row).length;
  if (copies > 1) line.append(element("span", { className: "size" }, `×${copies.toLocaleString("en")}`));
  const onclick = () => {
    record({ group: chosen, row, removed: !removed.has(row) });
    $(`row-${row}`).focus();
  };
  const action = removed.has(row) ? "Restore" : "Remove";
  if (chosen !== STRAGGLERS) line.append(element("button", { id: `row-${row}`, onclick }, action));
  return line;
}

function drawTexts() {
  const rows = rowsOf(chosen);
  const loose = chosen === STRAGGLERS;
  const cut = loose ? rows.length : Math.max(Math.min(shown, rows.length), rows.length - data.borderline);
  const [first, last] = [rows.slice(0, Math.min(shown, cut)), rows.slice(cut)];
  const onclick = () => {
    shown += PAGE;
    drawTexts();
    $(`row-${rows[first.length]}`)?.focus();
  };
  const rest = cut - first.length;
  $("texts").replaceChildren(
    element("h3", { hidden: loose }, "Typical"),
    ...first.map(textLine),
    element("button", { id: "more", hidden: !rest, onclick }, `Show more (${rest} left)`),
    element("h3", { hidden: !last.length }, "Borderline"),
    ...last.map(textLine),
  );
}

function drawDetail() {
  const group = data.groups[chosen];
  $("deciding").hidden = !group;
  drawTexts();
  if (!group) {
    $("heading").textContent = data.groups.length ? "In no group" : "Nothing new";
    $("about").textContent = data.stragglers.length
      ? `${counted(data.stragglers.length, "flagged text")} with no group to join. They stay out of the feedback.`
      : "No text was flagged.";
    return;
  }
  $("heading").textContent = `Group ${chosen}`;
  $("about").textContent = `${counted(group.rows.length, "text")} · tightness ${group.tightness.toFixed(2)}`;
  $("keywords").replaceChildren(...group.keywords.map((word) => element("bdi", {}, word)));
  $("nearest").textContent = group.nearest;
  Object.assign($("name"), { value: decisions[chosen] || "", placeholder: group.name });
  $("clear").disabled = decisions[chosen] === null;
  $("effect").textContent =
    decisions[chosen] === null
      ? "Give two groups one name to merge them, or type an existing class."
      : stateOf(chosen);
}

function draw() {
  drawList();
  drawDetail();
  drawMap(chosen);
  if (!storageWorks) $("notice").textContent = "This browser does not keep your work: save before you close.";
}

function record(change) {
  takeTyped();
  commit([...changes, change]);
  $("notice").textContent = "";
  draw();
}

// A name that was typed is not lost for want of Enter.
function takeTyped() {
  const typed = $("name").value;
  if (chosen === STRAGGLERS || !typed.trim() || typed === decisions[chosen]) return;
  commit([...changes, { group: chosen, decision: spelled(typed, chosen) }]);
  $("name").value = decisions[chosen];
}

function choose(group) {
  takeTyped();
  show(group);
}

function show(group) {
  if (group !== chosen) $("detail").scrollTop = 0;
  [chosen, shown] = [group, group === STRAGGLERS ? PAGE : group === chosen ? shown : data.typical];
  draw();
  entries[chosen].focus({ preventScroll: true });
  entries[chosen].scrollIntoView({ block: "nearest" });
}

function decide(decision) {
  if (chosen === STRAGGLERS) return;
  if (decision !== decisions[chosen]) commit([...changes, { group: chosen, decision }]);
  const next = [decisions.indexOf(null, chosen), decisions.indexOf(null)].find((at) => at >= 0);
  $("notice").textContent = next === undefined ? "Every group is reviewed. Now save the feedback." : "";
  show(next ?? chosen);
}

function name() {
  if (chosen === STRAGGLERS) return;
  const typed = $("name").value;
  decide(spelled(typed.trim() ? typed : data.groups[chosen].name, chosen));
}

function undo() {
  takeTyped();
  const last = changes.at(-1);
  if (!last) return;
  commit(changes.slice(0, -1));
  $("name").value = "";
  $("notice").textContent = `Undid a change to group ${last.group}.`;
  show(last.group);
}

function save() {
  choose(chosen);
  const rows = feedback();
  if (!rows.length) {
    $("notice").textContent = "Name a group first: only named groups are saved.";
    return;
  }
  const file = new Blob(rows.map((row) => `${JSON.stringify(row)}\n`));
  element("a", { href: URL.createObjectURL(file), download: "feedback.jsonl" }).click();
  $("notice").textContent = `Saved ${counted(rows.length, "text")}. Next, with that file: ${data.next}`;
}

function step(by) {
  const buttons = [...$("texts").querySelectorAll("button:not([hidden])")];
  const at = buttons.indexOf(document.activeElement);
  if (at >= 0) buttons[at + by]?.focus();
  else if (entries[chosen + by]?.hidden === false) choose(chosen + by);
}

const KEYS = new Map(
  Object.entries({
    arrowdown: () => step(1),
    arrowup: () => step(-1),
    j: () => step(1),
    k: () => step(-1),
    n: () => ($("name").focus(), $("name").select()),
    t: () => $("texts").querySelector("button:not([hidden])")?.focus(),
    g: () => decide(data.groups[chosen]?.nearest),
    x: () => decide(JUNK),
    c: () => decide(null),
    u: undo,
    s: save,
    escape: () => show(chosen),
  }),
);

function actionFor(event) {
  const key = (event.key ?? "").toLowerCase();
  const typing = event.target === $("name");
  if (event.altKey || event.isComposing) return null;
  if (event.ctrlKey || event.metaKey) {
    return key === "s" ? save : key === "z" && !typing && !event.shiftKey ? undo : null;
  }
  if (typing) return key === "escape" ? KEYS.get(key) : null;
  if (key === "enter") return event.target.closest("nav, .text") || event.target === document.body ? name : null;
  return KEYS.get(key);
}

document.onkeydown = (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
$("naming").onsubmit = (event) => (event.preventDefault(), name());
$("existing").onclick = KEYS.get("g");
$("junk").onclick = KEYS.get("x");
$("clear").onclick = KEYS.get("c");
$("undo").onclick = undo;
$("save").onclick = save;
canvas.onclick = (event) => rowAt(event) !== null && choose(groupOfRow[rowAt(event)]);
canvas.onmousemove = (event) => {
  const row = rowAt(event);
  Object.assign($("tip"), { hidden: row === null, textContent: data.texts[row]?.slice(0, 200) });
};
canvas.onmouseleave = () => ($("tip").hidden = true);
addEventListener("pagehide", takeTyped);
// The page is open in another tab too.
addEventListener("storage", (event) => event.key === STORAGE_KEY && (restore(), draw()));
new ResizeObserver(() => (placeSpots(), drawMap(chosen))).observe(canvas);

restore();
show(Math.max(decisions.indexOf(null), 0));
