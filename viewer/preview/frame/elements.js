// Rewrites elements' URLs to load the page's files from blobs, both in its markup and in elements added later.

const SOURCES = {
  img: ["src", "srcset"], source: ["src", "srcset"], video: ["src", "poster"], audio: ["src"], track: ["src"],
  script: ["src"], input: ["src"], link: ["href"], image: ["href", "xlink:href"], use: ["href", "xlink:href"],
};
const realSetAttribute = Element.prototype.setAttribute;

function rewriteAttribute(element, name, value) {
  if (name === "style") return rewriteStyle(String(value));
  if (element.localName === "link" && name === "rel") return withoutHints(value);
  if (name.startsWith("on")) return rewriteScript(String(value), here.href);
  if (element.localName === "iframe" && name === "src" && value !== "about:blank") {
    notifyHolder({ missed: String(value) }); // Chromium would open a connection before it asks the policy
    return "about:blank";
  }
  if (element.localName === "iframe" && name === "srcdoc" && value) {
    notifyHolder({ missed: "a frame of its own" }); // it would have WebRTC again
    return "";
  }
  if (!SOURCES[element.localName]?.includes(name)) return value;
  if (name === "srcset") return String(value).replace(/(?<=^\s*|,\s+)\S*[^\s,]/g, (one) => loadableUrl(one));
  return /icon|manifest|canonical|alternate/.test(element.rel) ? value : loadableUrl(value);
}

function rewriteElement(element) {
  for (const { name, value } of [...element.attributes]) {
    const changed = rewriteAttribute(element, name, value);
    if (changed !== value) realSetAttribute.call(element, name, changed);
  }
  if (element.localName !== "style") return;
  const style = rewriteStyle(element.textContent);
  if (style !== element.textContent) element.textContent = style;
}

// A template's content can be a shadow root, or be copied into the page, where links and frames act at once.
function rewriteTemplates(root) {
  for (const { content } of root.querySelectorAll("template")) {
    content?.querySelectorAll("link, iframe").forEach(rewriteElement);
    if (content) rewriteTemplates(content);
  }
}

// Returns the markup of a page, ready to be written into this frame.
function rewritePage(text) {
  const page = new DOMParser().parseFromString(text, "text/html"), maps = { imports: {}, scopes: {} };
  page.querySelectorAll("base").forEach((element) => element.remove());
  for (const script of page.querySelectorAll("script")) {
    if (/^(module|.*javascript|)$/i.test(script.type)) script.text = rewriteScript(script.text, here.href);
    if (script.type !== "importmap") continue;
    try {
      const map = JSON.parse(script.text);
      for (const part in maps) Object.assign(maps[part], map[part]);
    } catch (error) {
      console.error(error); // a browser goes on without such a map, too
    }
    script.remove();
  }
  for (const meta of page.querySelectorAll("meta[http-equiv=refresh i]")) {
    const [, seconds, to] = /^\s*([\d.]*)[\s;,]*(?:url\s*=\s*)?["']?([^"']*)/i.exec(meta.content);
    if (to) setTimeout(go, 1000 * seconds, to);
    meta.remove();
  }
  page.querySelectorAll("[integrity]").forEach((element) => element.removeAttribute("integrity"));
  page.querySelectorAll("*").forEach(rewriteElement);
  rewriteTemplates(page);
  const made = (tag, fields) => Object.assign(page.createElement(tag), fields);
  // Without this base, `#a` would resolve against the holder's URL.
  page.head.prepend(
    made("base", { href: "about:srcdoc" }),
    made("script", { type: "importmap", text: JSON.stringify(importMap(maps)).replaceAll("<", "\\u003c") }),
  );
  return `<!doctype html>${page.documentElement.outerHTML}`;
}

function installElements() {
  Element.prototype.setAttribute = function (name, value) {
    realSetAttribute.call(this, name, rewriteAttribute(this, String(name).toLowerCase(), value));
  };
  const loaders = [HTMLImageElement, HTMLScriptElement, HTMLMediaElement, HTMLSourceElement, HTMLLinkElement];
  for (const { prototype } of loaders) {
    const name = "src" in prototype ? "src" : "href", { set } = Object.getOwnPropertyDescriptor(prototype, name);
    Object.defineProperty(prototype, name, { set(value) { set.call(this, rewriteAttribute(this, name, value)); } });
  }
  for (const name of ["src", "srcdoc"]) {
    const { set } = Object.getOwnPropertyDescriptor(HTMLIFrameElement.prototype, name);
    Object.defineProperty(HTMLIFrameElement.prototype, name, { set(value) { set.call(this, rewriteAttribute(this, name, value)); } });
  }
  const observer = new MutationObserver((records) => {
    for (const { type, target, addedNodes } of records) {
      if (type === "attributes" || target.localName === "style") rewriteElement(target);
      for (const node of addedNodes) {
        if (node instanceof Element) [node, ...node.querySelectorAll("*")].forEach(rewriteElement);
      }
    }
  });
  const watch = (root) => observer.observe(root, { subtree: true, childList: true, attributeFilter: ["style"] });
  const { attachShadow } = Element.prototype;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    watch(root);
    return root;
  };
  watch(document);
}
