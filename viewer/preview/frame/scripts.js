// Rewrites the two things in a script that can't be replaced from outside it: its imports, and `location`.

const TOKEN = /\/\/.*|\/\*[^]*?\*\/|"(?:[^"\\\n]|\\[^])*"|'(?:[^'\\\n]|\\[^])*'|[\w$]+|\+\+|--|\S/g;
const REST_OF_REGEX = /(?:[^\\/[\n]|\\.|\[(?:[^\\\]\n]|\\.)*\])+\//y;
const REST_OF_TEMPLATE = /(?:[^\\`$]|\\[^]|\$(?!\{))*(?:`|\$\{)/y;
const BEFORE_REGEX = /^(?:[(,=:[!&|?{};+\-*%<>~^]|return|typeof|case|else|in|of|void|throw|yield|await|)$/;

// Yields each token with its end offset, skipping comments and the text of regexes and templates.
function* tokens(source) {
  const next = new RegExp(TOKEN), open = [];
  const skip = (rest) => {
    rest.lastIndex = next.lastIndex;
    if (rest.test(source)) next.lastIndex = rest.lastIndex;
  };
  for (let match, last = ""; (match = next.exec(source)); ) {
    let [token] = match;
    if (/^\/[/*]/.test(token)) continue;
    if (token === "{") open.push("block");
    if (token === "/" && BEFORE_REGEX.test(last)) {
      skip(REST_OF_REGEX);
      token = "/regex/";
    } else if (token === "`" || (token === "}" && open.pop() === "template")) {
      skip(REST_OF_TEMPLATE);
      token = source[next.lastIndex - 1];
      if (token === "{") open.push("template");
    }
    yield [(last = token), next.lastIndex];
  }
}

// Returns a token's replacement, if any, given the three tokens before it and the text after it.
function replacement(token, [third, second, last], after, url) {
  const isMember = last === "." && second !== ".";
  if (/^["'](\.{0,2}\/)/.test(token) && (last === "from" || last === "import")) {
    return JSON.stringify(resolve(token.slice(1, -1), url).href);
  }
  if (token === "import" && !isMember && /^\s*\((?![^()]*\)\s*\{)/.test(after)) {
    return `__preview.importFrom(${JSON.stringify(url)})`;
  }
  if (token === "import" && !isMember && /^\.meta\b/.test(after)) return `__preview.moduleAt(${JSON.stringify(url)})`;
  if (token !== "location") return;
  if (/^(\s*\.\s*[a-z]|\[)/.test(after)) return "location.__seen";
  const isTheWindows = last === "" || (isMember && /^(window|document)$/.test(second)); // as the first token, it can't be a local
  if (isTheWindows && /^\s*=[^=]/.test(after)) return "location.__seen.href";
  if (isMember && /^[=|?:]$/.test(third) && /^ *[;,)}\n]/.test(after)) return "location?.__seen";
}

function rewriteScript(source, url) {
  if (!/import|location/.test(source)) return source;
  let written = "", done = 0, before = ["", "", ""];
  for (const [token, end] of tokens(source)) {
    const changed = replacement(token, before, source.slice(end, end + 80), url);
    if (changed) [written, done] = [written + source.slice(done, end - token.length) + changed, end];
    before = [before[1], before[2], token];
  }
  return written + source.slice(done);
}

function installImports() {
  const from = (url) => (name) => (/^\.{0,2}\//.test(name) ? resolve(name, url).href : String(name));
  window.__preview = {
    importFrom: (url) => (name, options) => import(from(url)(name), options),
    moduleAt: (url) => ({ meta: { url, resolve: from(url) } }),
  };
}

// Returns an import map from the address of each module to its text, with the page's own map folded in.
function importMap({ imports = {}, scopes = {} }) {
  const modules = Object.keys(files).filter((path) => /\.(m?js|json|css)$/.test(path)).map(addressOf);
  const mapped = (names) => Object.entries(names).flatMap(([name, target]) => {
    const key = /^\.{0,2}\//.test(name) ? resolve(name).href : name, url = resolve(target)?.href ?? "";
    const inside = modules.filter((module) => module.startsWith(url));
    const pairs = key.endsWith("/") ? inside.map((module) => [key + module.slice(url.length), module]) : [[key, url]];
    return pairs.map(([specifier, module]) => [specifier, blobOf(module) ?? module]);
  });
  const scoped = (module) => Object.keys(scopes).sort()
    .filter((scope) => module.startsWith(resolve(scope).href)).flatMap((scope) => mapped(scopes[scope]));
  return {
    imports: Object.fromEntries([...modules.map((module) => [module, blobOf(module)]), ...mapped(imports)]),
    scopes: Object.fromEntries(modules.map((module) => [blobOf(module), Object.fromEntries(scoped(module))])),
  };
}
