// Asks the holder (holder.js) for the page's files, installs the emulations, and writes the page into this frame.

addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  files = data.files;
  here = resolve(data.address, ORIGIN);
  const path = pathOf(here) ?? pathOf(data.first); // a router's own addresses all lead to the first page
  document.open(); // it drops every listener, this one too
  installStorage(data.stored);
  installImports();
  installRequests();
  installElements();
  installLocation();
  installHistory();
  installLinksAndForms();
  addEventListener("securitypolicyviolation", (event) => notifyHolder({ missed: event.blockedURI }));
  // This markup is rewritten element by element, which leaves the text of its scripts alone.
  const markup = rewritePage(markupOf(path)), write = document.write.bind(document);
  installNetwork();
  installRefusals();
  write(markup);
  document.close();
});
// Not before the frame has loaded, or the page would get no `load` event of its own.
addEventListener("load", () => notifyHolder({ ready: true }));

function markupOf(path) {
  const { type } = files[path];
  if (type === "text/html") return textOf(path);
  if (type.startsWith("image/")) return `<img src="${blobOf(addressOf(path))}">`;
  return Object.assign(document.createElement("pre"), { textContent: textOf(path) }).outerHTML;
}
