const all = (selector) => [...document.querySelectorAll(selector)];

function reveal(id) {
  const entry = document.getElementById(id);
  if (entry?.matches("details")) entry.open = true;
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  reveal(target.closest("a[href^='#']")?.getAttribute("href").slice(1));
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-dismiss]")) target.parentElement.hidden = true;
});
reveal(location.hash.slice(1));
