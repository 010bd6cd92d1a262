// The reviewer's work: a list of changes, kept in the browser. Undoing drops the last one.
// A change gives a group a name, JUNK or null, or says whether a row is removed.

const data = JSON.parse(document.getElementById("data").textContent);
const STORAGE_KEY = `jnovelty-review-${data.key}`;
const JUNK = false;

// The copies of a text are shown once, and removed together.
const rowsByText = new Map(data.texts.map((text) => [text, []]));
data.texts.forEach((text, row) => rowsByText.get(text).push(row));
const copiesOf = (row) => rowsByText.get(data.texts[row]);

let changes = [];
let decisions, removed;
let storageWorks = true;

function replay() {
  decisions = data.groups.map(() => null);
  removed = new Set();
  for (const change of changes) {
    if (change.row === undefined) decisions[change.group] = change.decision;
    else for (const row of copiesOf(change.row)) removed[change.removed ? "add" : "delete"](row);
  }
}

function restore() {
  try {
    changes = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? [];
  } catch {
    storageWorks = false;
  }
  replay();
}

function commit(next) {
  changes = next;
  replay();
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(changes));
  } catch {
    storageWorks = false;
  }
}

const statusOf = (group) =>
  decisions[group] === null ? "open" : decisions[group] === JUNK ? "junk" : "named";
const keptRows = (group) => data.groups[group].rows.filter((row) => !removed.has(row));
const givenNames = () => [...new Set(decisions.filter(Boolean))];

// A name that differs from one in use only in case or outer spaces means that one.
function spelled(typed, group) {
  const fold = (name) => name.trim().normalize("NFKC").toLowerCase();
  const used = [...data.classes, ...decisions.filter((name, at) => name && at !== group)];
  if (used.includes(typed)) return typed;
  return used.find((name) => fold(name) === fold(typed)) ?? typed.trim();
}

function feedback() {
  return decisions.flatMap((label, group) =>
    label ? keptRows(group).map((row) => ({ text: data.texts[row], label })) : [],
  );
}
