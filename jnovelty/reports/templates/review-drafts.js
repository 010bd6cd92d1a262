// Drafts: names that were typed and not yet taken with Enter. A draft decides nothing.
//
// Each is kept under the key of the subject for which it was typed, such as "questions 17". The key
// is a kind and rows. Drafts are in the tab's own storage, so they outlast a reload.

const DRAFTS_KEY = `jnovelty-drafts-${data.key}`;
const drafts = new Map(storedDrafts()); // the latest is last

function storedDrafts() {
  try {
    return JSON.parse(sessionStorage.getItem(DRAFTS_KEY)) ?? [];
  } catch {
    return []; // the browser allows no storage
  }
}

// With no text, the subject's draft is deleted.
function setDraft(key, text) {
  drafts.delete(key);
  if (text !== undefined) drafts.set(key, text);
  try {
    sessionStorage.setItem(DRAFTS_KEY, JSON.stringify([...drafts]));
  } catch {
    // The drafts then last until the page is closed or reloaded.
  }
}

function moveDraft(from, to) {
  const text = drafts.get(from);
  if (text === undefined) return;
  setDraft(from);
  setDraft(to, text);
}

// After a reload: show the subject of this view's latest draft.
function resumeDraft() {
  for (const key of [...drafts.keys()].reverse()) {
    const [kind, ...rows] = key.split(" ");
    if (rows.length && view.resume(kind, rows.map(Number))) return;
  }
}

// A sentence for whoever is about to save, or nothing if there is no draft.
function draftsWarning() {
  const names = [...drafts.values()].filter((text) => text.trim());
  if (!names.length) return "";
  return `Left out, since you did not press Enter after typing: ${names.map(quoted).join(", ")}.`;
}
