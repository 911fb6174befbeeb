// Keeps the page current by changing only what differs, so that focus, typing and open sections stay as they are.

import { here, loginOn, showDrafts } from "./drafts.js";

const EVERY_MS = 10_000;
const login = loginOn(document);
const done = new URLSearchParams(location.search).get("done");

const hasTyping = (node) => node.matches?.("[data-edited]") || Boolean(node.querySelector?.("[data-edited]"));
// Not `.id`: on a form, a field of that name would take its place.
const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches("[data-edited]")) {
    updateEditedForm(old, fresh);
  } else if (!old.isEqualNode(fresh)) {
    updateAttributes(old, fresh);
    updateChildren(old, fresh);
  }
}

function updateEditedForm(old, fresh) {
  if (old.method !== "post") return;
  old.elements.csrf.value = fresh.elements.csrf.value; // it changes with each sign-in
  const saved = [...fresh.querySelectorAll("input:checked:disabled")].map((tick) => tick.value);
  for (const tick of old.querySelectorAll("input[type=checkbox]")) {
    if (saved.includes(tick.value)) tick.checked = tick.disabled = true;
  }
  setOvertaken(old, false);
}

function updateAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// A node that stays is never moved, as moving it would take its focus away.
function updateChildren(old, fresh) {
  const unmatched = new Map();
  for (const child of old.childNodes) {
    if (!unmatched.has(keyOf(child))) unmatched.set(keyOf(child), []);
    unmatched.get(keyOf(child)).push(child);
  }
  let previous = null;
  for (const child of [...fresh.childNodes]) {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) update(match, child);
    else old.insertBefore(child, previous ? previous.nextSibling : old.firstChild);
    // A step that has left the list comes first from the server, but stays where it was.
    if (!child.matches?.("[data-unlisted]")) previous = match ?? child;
  }
  for (const gone of [...unmatched.values()].flat()) {
    // The server sends every step that is in use, unless this person may no longer read it.
    if (gone.matches?.("[data-step]")) gone.remove();
    else if (hasTyping(gone)) setOvertaken(gone.querySelector("[data-edited]") ?? gone, true);
    else if (!gone.matches?.("[data-stays]")) gone.remove();
  }
}

// White space between blocks would be matched out of order, and put new nodes in the wrong place.
function withoutGaps(root) {
  for (const parent of [root, ...root.querySelectorAll(".steps, .timeline, .body, .facts, .title, .pager")]) {
    for (const child of [...parent.childNodes]) {
      if (child.nodeType === Node.TEXT_NODE && !child.nodeValue.trim()) child.remove();
    }
  }
  return root;
}

function setOvertaken(form, overtaken) {
  if (form.hasAttribute("data-overtaken") === overtaken) return;
  form.toggleAttribute("data-overtaken", overtaken);
  if (overtaken) form.prepend(document.getElementById("overtaken").content.cloneNode(true));
  else form.firstElementChild.remove();
  for (const button of form.querySelectorAll("button[name]")) button.disabled = overtaken;
}

function stepsInUse() {
  const steps = [...document.querySelectorAll("[data-step]")];
  const inUse = steps.filter((step) => step.open || hasTyping(step) || step.contains(document.activeElement));
  return inUse.map((step) => step.dataset.step);
}

// Returns the id of the notice that says why the page is out of date, if it is.
async function refresh() {
  const address = new URL(here);
  const kept = stepsInUse();
  for (const id of kept) address.searchParams.append("keep", id);
  if (document.getElementById("done")) address.searchParams.set("done", done);
  const response = await fetch(address, { signal: AbortSignal.timeout(3 * EVERY_MS) });
  if (!response.ok && response.status !== 404) return "offline";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("main")) return "offline"; // a proxy has answered
  if (!fresh.querySelector("link[rel=canonical]")) {
    dropContent(fresh);
    return response.ok ? "signed-out" : null;
  }
  if (loginOn(fresh) !== login) {
    location.reload(); // one person's typing must not be sent in another's name
    return null;
  }
  if (stepsInUse().some((id) => !kept.includes(id))) return refresh(); // one was opened meanwhile
  if (!fresh.getElementById("done")) document.getElementById("done")?.remove();
  show(fresh);
  return null;
}

// Nothing of a page stays once its reader has lost access. What they typed is kept among the drafts.
function dropContent(fresh) {
  for (const node of document.querySelectorAll(".notices > :not([data-draft]), [data-edited], [data-stays]")) node.remove();
  show(fresh);
}

function show(fresh) {
  document.title = fresh.title;
  document.getElementById("main").className = fresh.getElementById("main").className;
  for (const id of ["bar", "main"]) {
    updateChildren(withoutGaps(document.getElementById(id)), withoutGaps(fresh.getElementById(id)));
  }
  showDrafts();
}

let refreshing = false;

async function tick() {
  if (refreshing) return;
  refreshing = true;
  const trouble = await refresh().catch(() => "offline");
  for (const notice of document.querySelectorAll(".toast > *")) notice.hidden = notice.id !== trouble;
  refreshing = false;
}

// Also in a tab that is not in front, whose title shows the count.
setInterval(tick, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || tick());
window.addEventListener("pageshow", (event) => event.persisted && tick());
// So that reloading neither sends a form again nor repeats its notice.
history.replaceState(null, "", here + location.hash);
