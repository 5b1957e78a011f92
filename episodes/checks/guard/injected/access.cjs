// Tells the guard whose code is about to open a file or start a program.
const fs = require("fs"), Module = require("module");
const { WORK, CHECK, OWN_TEST, send, author, stack } = require("./channel.cjs");

const ON_FILES = /^(open|readFile|writeFile|appendFile|copyFile|cp|link|rename|rm|unlink|truncate)(Sync)?$|^create(Read|Write)Stream$|^openAsBlob$/;
const LOADING = /^(node:)?internal\/(modules|assert)|^(node:)?assert|\/node_modules\//;
let isDeclaring = false;

/** Returns the nearest code on the stack that is not a library's: its kind, file, line and purpose. */
function actor(path) {
  const calls = stack(), at = calls.findIndex((call) => author(call.file));
  const inner = (at < 0 ? calls : calls.slice(0, at)).map((call) => call.file);
  if (at < 0) {
    // An `import` is carried out with no trace of who asked for it.
    const isImportOfData = /\.json$/.test(path) && !inner.some((file) => file.includes("/node_modules/"));
    return [inner.some((file) => LOADING.test(file)) && !isImportOfData ? CHECK : "unknown"];
  }
  let kind = author(calls[at].file);
  if (kind === OWN_TEST && calls[at + 1] && [WORK, CHECK].includes(author(calls[at + 1].file))) kind = WORK;
  const purpose = inner.some((file) => /source-map|callsite|stack-utils|internal\/(source_map|errors)/.test(file)) ? "source"
    : inner.some((file) => /internal\/modules|jest-runtime/.test(file)) ? "import" : "";
  return [kind, calls[at].file, calls[at].line, purpose];
}

function pathOf(named) {
  if (named && named.href && named.protocol === "file:") return require("url").fileURLToPath(named.href);
  return typeof named === "string" || ArrayBuffer.isView(named) ? String(Buffer.from(named)) : null;
}

function declareUse(named) {
  const path = pathOf(named);
  if (path && (!path.includes("/node_modules/") || path.includes("/../"))) send("using", path, ...actor(path));
}

function declareStart() {
  const found = actor("");
  send("starting", ...(found[0] === "unknown" ? [CHECK] : found)); // Node's own runner starts a process for each file
}

/** Has a method declare what it is about to do, unless the one that called it has. */
function declaring(owner, name, declare) {
  const real = owner[name];
  if (typeof real !== "function") return;
  owner[name] = new Proxy(real, {
    apply(target, self, args) {
      if (isDeclaring) return Reflect.apply(target, self, args);
      isDeclaring = true;
      try {
        try {
          declare(args[0]);
        } catch (error) {} // a malformed URL, which the method will complain of
        return Reflect.apply(target, self, args);
      } finally {
        isDeclaring = false;
      }
    },
  });
}

exports.install = function () {
  for (const functions of [fs, fs.promises || {}]) {
    for (const name of Object.keys(functions)) if (ON_FILES.test(name)) declaring(functions, name, declareUse);
  }
  const processes = require("child_process");
  declaring(processes.ChildProcess.prototype, "spawn", declareStart);
  for (const name of ["spawnSync", "execSync", "execFileSync"]) declaring(processes, name, declareStart);
  // These reach the kernel with no function of `fs` on the way.
  const binding = process.binding;
  process.binding = function (name) {
    if (/^(fs|spawn_sync|process_wrap)$/.test(name) && actor("")[0] === WORK && author(stack()[2].file)) send("declaring");
    return binding.apply(this, arguments);
  };
  if (Module.syncBuiltinESMExports) Module.syncBuiltinESMExports();
};
