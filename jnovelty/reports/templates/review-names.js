// The field for a name: completion, and saying beforehand what a name will do.
// It names the view's subject: { key, label, suggestion, choices, prompt, hint, peers, absent }.

const COMPLETIONS = 5;
const field = $("name");
let filled = { key: null, value: "" }; // what the page last put there
let stem = null; // what was typed, while the arrow keys go through its completions
let warned = null; // a doubtful name is taken at the second Enter

const fold = (name) => name.trim().normalize("NFKC").toLowerCase();
const bare = (name) => fold(name).replace(/[\s\p{P}]/gu, "").replace(/(?<=...)s$/, "");
const namesInUse = () => [...new Set([...given.keys(), ...work.audit.values(), ...data.classes, JUNK])].filter(Boolean);
const isTyped = () => field.value !== filled.value;
const isTyping = () => document.activeElement === field;
const startTyping = () => (field.focus({ preventScroll: true }), field.select());

function dropTyped() {
  [field.value, stem, warned] = [filled.value, null, null];
}

// The label that the field stands for. It is null to clear one, and undefined if there is none.
function meant({ label, suggestion }) {
  const typed = field.value.trim();
  if (filled.value && !isTyped()) return label;
  if (!typed) return filled.value ? null : suggestion && spelled(suggestion);
  return respells(label, typed) ? typed : spelled(field.value);
}

const respells = (old, name) =>
  Boolean(old && name) && isNew(old) && fold(old) === fold(name) && !namesInUse().includes(name);

// A name that differs from one in use only in case or outer spaces means that one.
function spelled(typed) {
  const used = namesInUse();
  return used.includes(typed) ? typed : (used.find((name) => fold(name) === fold(typed)) ?? typed.trim());
}

function lookalike(label, own) {
  if (!label || !isNew(label) || !bare(label)) return undefined;
  return namesInUse().find((name) => name !== label && name !== own && bare(name) === bare(label));
}

const isStrayKey = (label) => /^[!-~\p{sc=Cyrillic}\p{sc=Greek}]$/u.test(label ?? "") && !namesInUse().includes(label);

function doubtAbout(label, subject) {
  if (!isTyped() || namesInUse().includes(label)) return null;
  if (isStrayKey(label)) return `${quoted(label)} would be a new class. For the shortcuts, press Esc.`;
  const like = lookalike(label, subject.label);
  return like ? `This looks like ${quoted(like)}. Tab takes that.` : null;
}

function completions(subject) {
  const typed = stem ?? (isTyped() ? field.value : "");
  if (!typed.trim()) return stem === null ? [] : (subject.choices ?? []);
  const words = fold(typed).split(/[\s\p{P}]+/u).filter(Boolean);
  const rank = (name) => (bare(name) === bare(typed) ? 0 : bare(name).startsWith(bare(typed)) ? 1 : 2);
  return namesInUse()
    .filter((name) => rank(name) < 2 || words.every((word) => fold(name).includes(word)))
    .sort((one, other) => rank(one) - rank(other))
    .slice(0, COMPLETIONS);
}

// False if there is nothing to complete, and the key should do its usual job.
function complete(by) {
  if (by && stem === null && (isTyped() || !field.value)) stem = field.value;
  const names = completions(view.subject());
  const at = names.indexOf(field.value);
  if (!names.length || (!by && at >= 0)) return false;
  field.value = names.at(at < 0 ? Math.min(by, 0) : (at + by) % names.length);
  drawName();
  return true;
}

// A button's word, and a sentence.
function effectOf(label, subject) {
  const peers = label ? (subject.peers?.(label) ?? "") : "";
  if (label === null) return ["Clear", "Enter clears the name."];
  if (label === subject.label && isTyped() && !isNew(label)) {
    return ["Name", `The model spells it ${quoted(label)}. To change that, use jnovelty rename.`];
  }
  if (!label || label === subject.label) return ["Name", subject.hint];
  if (respells(subject.label, label)) return ["Rename", `Enter corrects ${quoted(subject.label)} everywhere.`];
  if (peers && label !== JUNK) return ["Merge", `Enter merges this with ${peers}, as ${quoted(label)}.`];
  if (!isTyped() && (subject.choices || !namesInUse().includes(label))) return ["Name", subject.hint];
  if (label === JUNK) return ["Name", "Enter marks this as out of scope."];
  const kind = namesInUse().includes(label) ? "adds this to" : "starts the new class";
  return ["Name", `Enter ${kind} ${quoted(label)}.`];
}

function drawName() {
  const subject = view.subject();
  const value = subject.label && subject.label !== JUNK ? subject.label : "";
  const fresh = subject.key !== filled.key || !isTyped();
  if (fresh) {
    filled = { key: subject.key, value };
    if (field.value !== value) field.value = value;
    [stem, warned] = [null, null];
  }
  const label = meant(subject);
  const doubt = doubtAbout(label, subject);
  const [verb, effect] = effectOf(label, subject);
  field.placeholder = subject.prompt ?? subject.suggestion ?? "";
  field.disabled = Boolean(subject.absent);
  $("accept").disabled = field.disabled || Boolean(subject.choices && !field.value && !isTyped());
  $("verb").textContent = verb;
  $("effect").textContent = doubt ? doubt + (warned === label ? " Enter again keeps yours." : "") : effect;
  $("effect").className = doubt || verb === "Merge" ? "warning" : "";
  const chip = (name) => {
    const onclick = () => ((field.value = name), field.focus(), drawName());
    const made = element("button", { tabIndex: -1, onclick }, name);
    return Object.assign(made, { ariaCurrent: name === field.value, onmousedown: (event) => event.preventDefault() });
  };
  const names = completions(subject);
  const escape = isTyping() ? "You are typing a name. Esc returns to the shortcuts." : "";
  $("completions").replaceChildren(...(names.length ? names.map(chip) : [escape]));
}

// Enter. After a typed name the field keeps the focus, since the next letters are the next name.
function accept() {
  const subject = view.subject();
  const label = meant(subject);
  if (subject.absent || subject.waiting) return;
  if (label === undefined) return startTyping();
  if (doubtAbout(label, subject) && warned !== label) {
    warned = label;
    field.focus({ preventScroll: true });
    return drawName();
  }
  view.decide(label, isTyping() || isTyped());
}

// The edits that name these rows.
function naming(name, rows, label, old) {
  return [{ field: name, rows, to: label }, ...(respells(old, label) ? respelling(old, label) : [])];
}

field.oninput = () => {
  [stem, warned] = [null, null];
  drawName();
};
field.onfocus = field.onblur = () => {
  document.body.classList.toggle("typing", isTyping());
  drawName();
};
$("accept").onmousedown = (event) => event.preventDefault(); // a click leaves the focus in the field
$("accept").onclick = once(accept);
