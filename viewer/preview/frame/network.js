// Shuts the ways out that no content security policy covers: WebRTC, and hints to look up or connect to a host.
// The viewer's `Connection-Allowlist` makes the browser shut them too. An export's host may not send that.

const HINT = /dns-prefetch|preconnect|prefetch|prerender/gi;
const ATTRIBUTE = /(?<=[\s"'/])(srcdoc|rel)(?=\s*=\s*("[\w -]*"|'[\w -]*'|[\w-]+[\s>])?)/gi; // with its value, if plain
const withoutHints = (rel) => String(rel).replace(HINT, "hint");

// A hint acts the moment it is inserted, and a nested frame has WebRTC again. So markup loses both before it is
// parsed. Only values can be spelled with entities, so this goes by names, and keeps only a `rel` that is plain.
function disarmed(markup) {
  const text = String(markup);
  if (!/<(\w+:)?(link|iframe)/i.test(text)) return markup;
  return text.replace(ATTRIBUTE, (whole, name, value) =>
    name.toLowerCase() === "rel" && value && value === withoutHints(value) ? whole : `data-${whole}`);
}

// Passes the argument at `position` of a method, or the value given to a setter, through `change`.
function filterInput(owner, name, change, position = 0) {
  const found = Object.getOwnPropertyDescriptor(owner, name), part = found?.set ? "set" : "value";
  if (!found) return;
  Object.defineProperty(owner, name, {
    [part](...given) {
      if (position < given.length) given[position] = change(given[position], this, given);
      return found[part].apply(this, given);
    },
  });
}

function installNetwork() {
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection"]) {
    window[name] = function () {
      refuse("webRtc");
      throw new DOMException("WebRTC is not available in this preview.", "NotSupportedError");
    };
  }
  for (const { prototype } of [Element, ShadowRoot]) {
    for (const name of ["innerHTML", "outerHTML", "setHTMLUnsafe"]) filterInput(prototype, name, disarmed);
  }
  filterInput(Element.prototype, "insertAdjacentHTML", disarmed, 1);
  filterInput(Range.prototype, "createContextualFragment", disarmed);
  filterInput(DOMParser.prototype, "parseFromString", disarmed);
  filterInput(Document, "parseHTMLUnsafe", disarmed);
  for (const name of ["write", "writeln"]) {
    filterInput(Document.prototype, name, (_, __, given) => disarmed(given.splice(0).join("")));
  }
  filterInput(HTMLLinkElement.prototype, "rel", withoutHints);
  filterInput(Element.prototype, "setAttributeNS", (value, element, [, name]) => rewriteAttribute(element, String(name), value), 2);
  // Pages ask a link's list what the browser supports, and may add to it. This one writes through `rel`.
  const { get } = Object.getOwnPropertyDescriptor(HTMLLinkElement.prototype, "relList");
  Object.defineProperty(HTMLLinkElement.prototype, "relList", {
    get() {
      const copy = document.createElement("link");
      copy.rel = this.rel;
      new MutationObserver(() => (this.rel = copy.rel)).observe(copy, { attributes: true });
      return get.call(copy);
    },
    set(value) { this.rel = value; },
  });
}
