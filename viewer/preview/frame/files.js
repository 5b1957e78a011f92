// Emulates the page's server. Each file has an address under a made-up origin, and is read from a blob.

const ORIGIN = "https://page.invalid";
const CSS_REFERENCE = /(url\(\s*|@import\s*(?=["']))(?:"([^"]*)"|'([^']*)'|([^\s"')]+))/g;
const RealURL = URL, blobs = new Map();
let files; // by path, from the holder
let here; // the URL that the page sees as its own

const postToParent = parent.postMessage.bind(parent);
const notifyHolder = (message) => postToParent(message, "*");
const resolve = (name, base = here) => RealURL.parse(name, base);
const addressOf = (path) => ORIGIN + encodeURI(path).replace(/[?#]/g, encodeURIComponent);
const bytesOf = (path) => Uint8Array.from(atob(files[path].base64), (character) => character.charCodeAt(0));
const textOf = (path) => new TextDecoder().decode(bytesOf(path));

// Returns the path of the file that a server would send for an address, if there is one.
function pathOf(name, base) {
  const url = resolve(name, base);
  if (url?.origin !== ORIGIN) return;
  const path = new URLSearchParams(`=${url.pathname.replace(/[+&]/g, encodeURIComponent)}`).get("");
  return [path, `${path.replace(/\/$/, "")}/index.html`, `${path}.html`].find((meant) => meant in files);
}

function blobOf(name, base) {
  const path = pathOf(name, base);
  if (!path) return;
  if (!blobs.has(path)) {
    blobs.set(path, "data:,"); // for a style sheet that imports itself
    const { type } = files[path];
    const rewrite = { "text/css": rewriteStyle, "text/javascript": rewriteScript }[type];
    const content = rewrite ? rewrite(textOf(path), addressOf(path)) : bytesOf(path);
    blobs.set(path, RealURL.createObjectURL(new Blob([content], { type: rewrite ? `${type};charset=utf-8` : type })));
  }
  return blobs.get(path);
}

// Returns the address from which the browser can load what the page calls `name`.
function loadableUrl(name, base) {
  const url = resolve(name, base);
  if (url?.origin !== ORIGIN || /^(#|$)/.test(name)) return name;
  const blob = blobOf(url);
  if (!blob) notifyHolder({ missed: url.pathname });
  return blob ? blob + url.hash : name;
}

function rewriteStyle(text, base) {
  return text.replace(CSS_REFERENCE, (whole, lead, double, single, bare) => {
    const name = double ?? single ?? bare, blob = name.startsWith("#") ? null : blobOf(name, base);
    return blob ? `${lead}"${blob}"` : whole;
  });
}

function installRequests() {
  const realFetch = fetch, realOpen = XMLHttpRequest.prototype.open;
  const mapFirstArgument = (Class, change) => new Proxy(Class, {
    construct: (_, [first, ...rest], target) => Reflect.construct(Class, [change(first), ...rest], target),
  });
  window.fetch = async (asked, options) => {
    const url = resolve(asked?.url ?? asked), path = pathOf(url);
    if (url?.origin !== ORIGIN) return realFetch(asked, options);
    if (path) return new Response(bytesOf(path), { headers: { "Content-Type": files[path].type } });
    notifyHolder({ missed: url.pathname });
    return new Response("Not found", { status: 404 });
  };
  XMLHttpRequest.prototype.open = function (method, name, ...rest) {
    const url = resolve(loadableUrl(name)), isMissing = url?.origin === ORIGIN;
    if (isMissing) Object.defineProperty(this, "status", { value: 404, configurable: true });
    else delete this.status;
    return realOpen.call(this, isMissing ? "GET" : method, isMissing ? "data:," : url, ...rest);
  };
  window.Request = mapFirstArgument(Request, (asked) => (asked?.url ? asked : resolve(asked)));
  window.Audio = mapFirstArgument(Audio, (name) => name && loadableUrl(name));
  window.Worker = mapFirstArgument(Worker, (name) => {
    const path = pathOf(name); // not rewritten, as a worker has none of these emulations
    return path ? RealURL.createObjectURL(new Blob([bytesOf(path)], { type: "text/javascript" })) : name;
  });
  window.URL = new Proxy(RealURL, {
    construct: (_, [name, base], target) =>
      Reflect.construct(RealURL, [name === location ? current() : name, /^(about:srcdoc|null$)/.test(base) ? here : base], target),
  });
}
