// Keeps what is typed in the tab's session storage until it has been sent, so that it outlasts the page.

export const here = document.querySelector("link[rel=canonical]").href;
export const loginOn = (page) => page.querySelector("[data-login]").dataset.login;

const STORE = `drafts of ${loginOn(document)}`;
const notices = document.querySelector(".notices");

const load = () => JSON.parse(sessionStorage.getItem(STORE) ?? "{}");
const forms = () => [...document.querySelectorAll("main form[id]")];
const controlsOf = (form) => form.querySelectorAll("textarea, select, input:not([type=hidden], :disabled)");
const isChoice = (control) => control.type === "checkbox" || control.type === "radio";
// A step's form is the same on every page. The others belong to the run whose page this is.
const keyOf = (form) => form.elements.step?.value ?? `${location.pathname}#${form.getAttribute("id")}`;

function save(form) {
  const given = [...controlsOf(form)].filter((control) => !isChoice(control) || control.checked);
  const draft = { page: here, values: given.map((control) => [control.name, control.value]) };
  sessionStorage.setItem(STORE, JSON.stringify({ ...load(), [keyOf(form)]: draft }));
}

function discard(key) {
  sessionStorage.setItem(STORE, JSON.stringify({ ...load(), [key]: undefined }));
}

function restore(form, { values }) {
  for (const control of controlsOf(form)) {
    const given = values.filter(([name]) => name === control.name).map(([, value]) => value);
    if (isChoice(control)) control.checked = given.includes(control.value);
    else control.value = given[0] ?? "";
  }
  form.setAttribute("data-edited", "");
  form.closest("details")?.setAttribute("open", "");
}

function textOf({ values }) {
  const typed = values.filter(([name, value]) => name !== "value" && value.trim());
  return typed.map(([name, value]) => (name === "comment" ? value : `${name.replace("field.", "")}: ${value}`)).join("\n");
}

function offerToCopy(key, draft) {
  const notice = document.getElementById("left-over").content.firstElementChild.cloneNode(true);
  notice.dataset.draft = key;
  notice.querySelector("textarea").value = textOf(draft);
  notice.querySelector("button").addEventListener("click", () => {
    discard(key);
    notice.remove();
    focusContent();
  });
  notices.append(notice);
}

// Puts each draft back into its form. If the form has left the page, its text is shown by itself.
export function showDrafts() {
  for (const [key, draft] of Object.entries(load())) {
    const form = forms().find((form) => keyOf(form) === key);
    const notice = [...notices.children].find((notice) => notice.dataset.draft === key);
    if (form) {
      notice?.remove();
      if (!form.hasAttribute("data-edited")) restore(form, draft);
    } else if (!notice && draft.page === here && textOf(draft)) {
      offerToCopy(key, draft);
    }
  }
}

function focusContent() {
  const main = document.getElementById("main");
  main.tabIndex = -1;
  main.focus({ preventScroll: true });
}

let sending = null;

// A form that cannot reach the server would leave the browser's error page in place of this one.
async function sendIfReachable(form, button) {
  sending = "checking";
  const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(10_000) };
  const reached = await fetch("/static/icon.svg", options).then((response) => response.ok, () => false);
  form.querySelector("[data-not-sent]")?.remove();
  if (reached && form.isConnected && !button?.disabled) {
    sessionStorage.setItem("sent", keyOf(form));
    sending = "now";
    form.requestSubmit(button);
  } else if (!reached) {
    form.append(document.getElementById("not-sent").content.cloneNode(true));
    form.querySelector("[data-not-sent]").scrollIntoView({ block: "nearest" });
  }
  sending = null;
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form) return;
  form.setAttribute("data-edited", "");
  if (forms().includes(form) && form.method === "post") save(form);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches(".account")) return sessionStorage.clear(); // signing out
  if (form.method !== "post" || sending === "now") return;
  event.preventDefault();
  if (!sending) sendIfReachable(form, event.submitter);
});

// The server has either taken the form that was sent last, or shows its text again.
const isDone = new URLSearchParams(location.search).has("done");
if (isDone || document.getElementById("unsent")) discard(sessionStorage.getItem("sent"));
sessionStorage.removeItem("sent");
if (isDone && !document.querySelector("[autofocus]")) focusContent();
showDrafts();
