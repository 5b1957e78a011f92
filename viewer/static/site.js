// Loads a preview's frame only while its <details> is open.
document.addEventListener("toggle", (event) => {
  const frame = event.target.querySelector(":scope > iframe[data-src]");
  if (frame) frame.src = event.target.open ? frame.dataset.src : "about:blank";
}, true);

// Unfolds the step that the URL names, or goes to the page that has it.
function openStep() {
  const name = location.hash.slice(1);
  const target = document.getElementById(name || "step");
  if (target?.closest(".event")) {
    target.querySelector("details")?.setAttribute("open", "");
    if (!name) target.scrollIntoView();
  } else if (/^e[1-9]\d*$/.test(name) && document.getElementById("events")) {
    const number = Number(name.slice(1));
    const form = document.getElementById("to-step"); // an export has none, and lists its pages
    const page = [...document.querySelectorAll("a[data-last]")].find((link) => number <= link.dataset.last);
    if (form) location.replace(`${new URL(form.action).pathname}?step=${number}#step`);
    else if (page) location.replace(`${page.href}#${name}`);
  }
}
addEventListener("hashchange", openStep);
openStep();

// Keeps a rating as it was typed over Back and a reload. Browsers don't, as pages are served with `no-store`.
function keepDraft(form) {
  const key = `draft ${form.dataset.draft}`;
  const fields = ["rating", "comment", "reviewer"].map((name) => [name, form.elements[name]]); // never the token
  const draft = JSON.parse(sessionStorage.getItem(key));
  if (draft && !form.querySelector("[role=alert]")) { // a refused form comes back filled in
    for (const [name, field] of fields) if (!field.readOnly && draft[name]) field.value = draft[name];
  }
  form.addEventListener("input", () => {
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(fields.map(([name, field]) => [name, field.value]))));
  });
}
document.querySelectorAll("form[data-draft]").forEach(keepDraft);
