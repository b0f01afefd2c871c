const POLL_MS = 2000;

// Forms.

function showUnder(form, answer) {
  const output = form.querySelector("output");
  const [message, draft] = output.children;
  output.hidden = false;
  output.className = answer.ok ? "" : "refused";
  message.textContent = answer.error ?? "It is valid. Run this to record it:";
  if (!draft) return;
  draft.hidden = !answer.ok;
  draft.querySelector("code").textContent = answer.command ?? "";
  draft.querySelector("button").textContent = "Copy";
}

// The form may be gone after the update, so its answer is shown apart from it.
function announce(text) {
  const said = document.getElementById("said");
  said.hidden = false;
  said.firstElementChild.textContent = text;
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  const answer = await fetch(form.dataset.post + location.search, { method: "POST", body })
    .then((reply) => reply.json())
    .catch(() => ({ error: "The dashboard did not answer. See its terminal." }));
  form.ariaBusy = null;
  if (answer.message) {
    form.querySelector("output").hidden = true;
    form.reset();
    announce(answer.message);
  } else if (form.isConnected) showUnder(form, answer);
  else announce(answer.error);
  refreshIn(0);
});

// After the first click of a double click, another task's button may have moved under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("form > button")) event.preventDefault();
});

// A draft or a refusal is about what the form held before.
document.addEventListener("input", ({ target }) => (target.form.querySelector("output").hidden = true));

// Updates. The page is edited in place, so the browser itself keeps focus, inner scroll, typed text and a selection.

const READERS_OWN = new Set(["open", "aria-busy"]);

// Only the stretch that differs is replaced, which leaves a selection in the rest of the text alone.
function updateText(old, text) {
  const most = Math.min(old.length, text.length);
  let start = 0;
  let end = 0;
  while (start < most && old.data[start] === text[start]) start++;
  while (start + end < most && old.data.at(-1 - end) === text.at(-1 - end)) end++;
  old.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function update(old, next) {
  if (old.isEqualNode(next)) return;
  if (old instanceof Text) return updateText(old, next.data);
  if (old.matches("output") || next.matches("[data-unsent]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const partners = pair([...old.children], [...next.children]);
  let at = old.firstChild;
  for (const child of [...next.childNodes]) {
    const partner = child instanceof Text && at instanceof Text ? at : partners.get(child);
    if (partner?.parentNode !== old) {
      old.insertBefore(child, at);
      continue;
    }
    while (at !== partner) at = dropped(at);
    at = at.nextSibling;
    update(partner, child);
  }
  while (at) at = dropped(at);
}

function dropped(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// Finds the old element for each new one: by its id or its whole content, or else by its tag.
function pair(olds, nexts) {
  const partners = new Map();
  const taken = new Set();
  for (const key of [(it) => it.id || it.outerHTML, (it) => it.id || it.tagName]) {
    const free = Map.groupBy(olds.filter((it) => !taken.has(it)), key);
    for (const next of nexts.filter((it) => !partners.has(it))) {
      const partner = free.get(key(next))?.shift();
      if (!partner) continue;
      partners.set(next, partner);
      taken.add(partner);
    }
  }
  return partners;
}

// What the reader is most likely looking at comes first. At the very top, new things may push the rest down.
function landmarks() {
  const candidates = [
    getSelection().isCollapsed ? null : getSelection().anchorNode.parentElement,
    document.activeElement.closest("main *"),
    ...all(".tasks > details[open] > summary, .tasks > details[open] pre"),
    ...(scrollY ? all("main :is(h2, h3, p, li, summary, .lane, .card)") : []),
  ].filter((it) => it?.checkVisibility());
  const places = candidates.map((it) => [it, it.getBoundingClientRect()]);
  return places.filter(([, box]) => box.bottom > 0 && box.top < innerHeight);
}

function show(html) {
  const before = landmarks();
  update(document.querySelector("main"), new DOMParser().parseFromString(html, "text/html").querySelector("main"));
  const [landmark, box] = before.find(([it]) => it.isConnected) ?? [];
  if (landmark) scrollBy(0, landmark.getBoundingClientRect().top - box.top);
}

let stamp = "";
let timer;
let latest = 0;

// A reply that is still on its way is out of date from here on.
function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds, ++latest);
}

async function refresh(turn) {
  if (document.hidden) return;
  const address = new URL(location.href);
  address.searchParams.set("open", all(".tasks > details[open]").map((it) => it.id).join(" "));
  let state = "live";
  try {
    const reply = await fetch(address, { headers: { "If-None-Match": stamp } });
    const text = await reply.text();
    if (turn !== latest) return;
    if (reply.ok) show(text);
    if (reply.status >= 400) state = `not live: ${text}`;
    stamp = reply.headers.get("ETag") ?? "";
  } catch {
    if (turn !== latest) return;
    state = "not live: the dashboard has stopped";
  }
  const link = document.getElementById("link");
  if (link.textContent !== state) link.textContent = state;
  refreshIn(POLL_MS);
}

document.addEventListener("toggle", ({ target }) => target.matches(".tasks > [open]") && refreshIn(0), true);
document.addEventListener("visibilitychange", () => refreshIn(0));
refreshIn(POLL_MS);
