// Keeps the work from rigging a check inside the check's own process.
// It runs in the task's own Node.js, however old, so it keeps to old syntax.
const Module = require("module");
const { CHECK, owner } = require("../channel.cjs");

const RUNNER = /\/(_?mocha|jest|vitest|tinypool|jest-worker)(\/|(\.[cm]?js)?$)/;

/** Returns the file that Node.js was asked to run, which may have been named without its extension. */
function mainFile() {
  try {
    return process.argv[1] ? Module._findPath(require("path").resolve(process.argv[1]), null, true) || "" : "";
  } catch (error) {
    return "";
  }
}

function isThread() {
  return (Module.builtinModules || []).includes("worker_threads") && !require("worker_threads").isMainThread;
}

function watchModules(hooks) {
  const load = Module._load, seen = new WeakSet();
  Module._load = function (request, parent) {
    const exported = load.apply(this, arguments);
    if (hooks.hasOwnProperty(request) && Object(exported) === exported && !seen.has(exported)) {
      seen.add(exported);
      hooks[request](exported, parent);
    }
    return exported;
  };
}

/** Does nothing in a process that runs neither a file of the check's nor a test runner. */
function install() {
  const main = mainFile(), isRunner = RUNNER.test(main) && !owner(main), isCheck = owner(main) === CHECK;
  if (isThread()) return process.env.VITEST && require("./runners.cjs").watchVitest();
  if (!isRunner && !isCheck) return;
  const { quietly } = require("./blame.cjs"), runners = require("./runners.cjs");
  require("./exits.cjs").watch(isCheck ? main : "", runners.compareAtExit);
  watchModules({
    "jest-runtime": quietly(runners.watchJest),
    "node:test": quietly(runners.watchNodeTest),
    "./suite": quietly(runners.watchMocha),
    "./suite.js": quietly(runners.watchMocha),
    "./suite.cjs": quietly(runners.watchMocha),
    chai: runners.noteChai,
  });
  if (/\/(vitest|tinypool)\/dist\//.test(main)) quietly(runners.watchVitest)();
}

module.exports = { install };
