// The work is a list of changes, and undoing drops one. A change is a list of edits, each of which
// sets one field of some texts. Nothing is kept by group, so the work outlasts the groups.
//
//   group    the name of the text's group        removed  true if it does not take that name
//   label    its own name; false if skipped      part     shared by the texts that were split off
//   audit    its label in the audit; false if skipped

const data = JSON.parse(document.getElementById("data").textContent);
const JUNK = data.junk;
const NAMING = ["group", "label", "audit"];

let changes = [];
let work;
let given; // for each label, the number of texts that teach it
let answeredRows; // the texts whose own name is the answer to a question

const copiesOf = (row) => data.copies[row] ?? 1;
const sizeOf = (rows) => rows.reduce((sum, row) => sum + copiesOf(row), 0);
const labelOf = (row) => work.label.get(row) || (!work.removed.has(row) && work.group.get(row)) || null;
const isOutOfScope = (label) => label === JUNK || data.outOfScope.includes(label);
const isNew = (label) => !isOutOfScope(label) && !data.classes.includes(label);
const isUntaught = (label) => isNew(label) && !given.has(label); // no text teaches it, so it is no class
const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

function replay(list) {
  changes = list;
  work = Object.fromEntries([...NAMING, "removed", "part"].map((field) => [field, new Map()]));
  for (const { field, rows, to } of changes.flatMap((change) => change.edits)) {
    for (const row of rows) to === null ? work[field].delete(row) : work[field].set(row, to);
  }
  given = labelCounts(new Set([...work.group.keys(), ...work.label.keys()]));
  answeredRows = new Set();
  for (const { view, edits } of changes) {
    if (edits[0].field !== "label") continue;
    for (const row of edits[0].rows) view === "questions" ? answeredRows.add(row) : answeredRows.delete(row);
  }
}

// For each label of these rows, the number of texts that have it.
function labelCounts(rows) {
  const counts = new Map();
  for (const row of rows) {
    const label = labelOf(row);
    if (label) counts.set(label, (counts.get(label) ?? 0) + copiesOf(row));
  }
  return counts;
}

// A step is { add: change } or { undo: id }.
function after(list, { add, undo }) {
  const others = list.filter(({ id }) => id !== (add?.id ?? undo));
  return add ? [...others, add] : others;
}

// The edits that give a label another spelling, wherever it is used.
function respelling(label, to) {
  return NAMING.map((field) => {
    const rows = [...work[field]].flatMap(([row, own]) => (own === label ? [row] : []));
    return { field, rows, to };
  }).filter(({ rows }) => rows.length);
}

function bucketed(items, keyOf) {
  const buckets = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!buckets.has(key)) buckets.set(key, []);
    buckets.get(key).push(item);
  }
  return buckets;
}
