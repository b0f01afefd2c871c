const POLL_MS = 2000;

document.addEventListener("click", async ({ target }) => {
  const task = document.getElementById(target.closest("a[href^='#']")?.getAttribute("href").slice(1));
  if (task) task.open = true;
  if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});

document.getElementById("reward")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const [message, draft] = form.querySelector("output").children;
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  const answer = await fetch(`/reward/dry-run${location.search}`, { method: "POST", body })
    .then((reply) => reply.json())
    .catch(() => ({ error: "The dashboard has stopped." }));
  message.textContent = answer.error ?? "It is valid. Run this to record it:";
  draft.hidden = !answer.ok;
  if (answer.ok) draft.querySelector("code").textContent = answer.command;
});

// Swaps in the new page, keeping what the reader has opened and scrolled to.
function replace(html) {
  const old = document.querySelector("main");
  const next = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  const scrollers = (root) => [...root.querySelectorAll("#graph, .part[open] pre")];
  const place = (element) => element.closest("[id]").id;
  const scrolled = new Map(scrollers(old).map((it) => [place(it), [it.scrollLeft, it.scrollTop]]));
  for (const details of next.querySelectorAll("details")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  old.replaceWith(next);
  for (const it of scrollers(next)) it.scrollTo(...(scrolled.get(place(it)) ?? [0, 0]));
}

async function follow(stamp) {
  const link = document.getElementById("link");
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const reply = await fetch(location.href, { headers: { "If-None-Match": stamp } });
      if (reply.ok) replace(await reply.text());
      stamp = reply.headers.get("ETag") ?? "";
      link.textContent = reply.status < 400 ? "live" : await reply.text();
    } catch {
      link.textContent = "not live: the dashboard has stopped";
    }
  }
  setTimeout(follow, POLL_MS, stamp);
}

if ("live" in document.body.dataset) setTimeout(follow, POLL_MS, "");
