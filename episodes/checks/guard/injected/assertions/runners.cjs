// Follows Jest, Vitest, Mocha and Node's own runner, to try their assertions while the check's tests run.
const Module = require("module");
const { WORK, CHECK, owner, report } = require("../channel.cjs");
const { quietly, definition } = require("./blame.cjs");
const { snapshot, reportBroken, reportChanged } = require("./replacements.cjs");
const equality = require("./equality.cjs"), mustFail = require("./must-fail.cjs"), { run } = require("./exits.cjs");

const MATCHERS = Symbol.for("$$jest-matchers-object"), VITEST_EXPECT = Symbol.for("expect-global");
const GLOBALS = ["it", "test", "describe"];
const atExit = [];

/** Returns a function that gives `expect` tests that must fail, if anything that it relies on has changed. */
function watchExpect(scope, expect, holders, isUntried) {
  const changes = holders.map((holder) => snapshot(holder)).concat(snapshot(scope, ["expect"]), snapshot(scope.Object, ["is"]));
  let testers = 0;
  return () => {
    const count = (scope[MATCHERS].customEqualityTesters || []).length;
    const hasChanged = changes.filter((changed) => changed().length).length || count !== testers || isUntried;
    [testers, isUntried] = [count, false];
    if (!hasChanged) return;
    reportBroken("expect", mustFail.expect(expect, expect));
    // The work may have an `expect` of its own, for a test that imports the true one.
    if (scope.expect && scope.expect !== expect) reportBroken("expect", mustFail.expect(scope.expect, expect));
  };
}

function watchJest(exported) {
  const { prototype } = exported.default || exported, real = prototype.requireInternalModule, seen = new WeakSet();
  prototype.requireInternalModule = function () {
    if (!seen.has(this)) quietly(watchJestFile)(seen.add(this) && this._environment, this._config);
    return real.apply(this, arguments);
  };
}

function watchJestFile(environment, config) {
  const real = environment.handleTestEvent, scope = environment.global;
  let compare;
  const follow = quietly((event) => {
    if (event.name === "setup") {
      const { expect } = event.runtimeGlobals, { matchers } = scope[MATCHERS], file = expect.getState().testPath;
      if (file && owner(file) !== CHECK) return;
      Object.assign(run, { isInRunner: true, file: file || run.file });
      equality.watch(matchers, (self, args) => [args[0], args[1]]);
      const tryExpect = watchExpect(scope, expect, [matchers]), changed = snapshot(scope, GLOBALS);
      compare = () => {
        tryExpect();
        reportChanged("global", scope, changed(), config.setupFilesAfterEnv);
      };
    }
    if (compare && /^(run_start|test_fn_success|run_finish)$/.test(event.name)) compare();
    if (event.name === "teardown") run.isInRunner = false;
  });
  environment.handleTestEvent = function (event) {
    follow(event);
    return real && real.apply(this, arguments);
  };
}

/** Vitest's modules can't be patched, but its worker sends a message before and after it runs tests. */
function watchVitest() {
  const compares = new WeakMap(), assert = require("assert"), changes = [assert, assert.strict].map((one) => snapshot(one));
  const follow = quietly(() => {
    const expect = global[VITEST_EXPECT];
    if (!expect || owner(global.__vitest_worker__.filepath || "") !== CHECK) return;
    if (!compares.has(expect)) {
      const { assertionCalls } = expect.getState(), prototype = Object.getPrototypeOf(expect(0));
      expect.setState({ assertionCalls });
      equality.watch(prototype, (self, args) => [self.__flags.object, args[0]]);
      compares.set(expect, watchExpect(global, expect, [prototype], true));
    }
    compares.get(expect)();
    if (changes.filter((changed) => changed().length).length) tryAssert();
  });
  const [holder, name] = process.send ? [process, "send"] : [require("worker_threads").MessagePort.prototype, "postMessage"];
  const send = holder[name];
  holder[name] = function () {
    follow();
    return send.apply(this, arguments);
  };
}

function watchMocha(exported, parent) {
  if (!/\/mocha\/lib\//.test(parent.filename) || owner(parent.filename)) return;
  const { prototype } = exported.Suite || exported, { emit } = prototype;
  let changed;
  const follow = quietly((event, file) => {
    if (event === "pre-require" && owner(file) === CHECK) {
      if (!run.file) watchMochaParts(parent);
      Object.assign(run, { isInRunner: true, file: run.file || file });
      changed = snapshot(global, GLOBALS);
    }
    if (event === "require" && owner(file) === CHECK) reportChanged("global", global, changed());
  });
  prototype.emit = function (event, scope, file) {
    const result = emit.apply(this, arguments);
    follow(event, file);
    return result;
  };
}

/** Begins after the files that the command requires, which may be plugins. */
function watchMochaParts(parent) {
  const Mocha = Module._load(parent.filename.replace(/\/lib\/.*/, ""), parent), { emit } = Mocha.Runner.prototype;
  Mocha.Runner.prototype.emit = function (event) {
    if (event === "end") Object.assign(run, { isInRunner: false, hasFailed: run.hasFailed || this.failures > 0 });
    return emit.apply(this, arguments);
  };
  for (const name of ["Runner", "Runnable", "Test", "Suite"]) {
    const { prototype } = Mocha[name];
    const changed = snapshot(prototype, ["run", "emit", "fail", "runTest", "runTests", "addTest", "isPending"]);
    atExit.push(() => reportChanged(name, prototype, changed()));
  }
}

function watchNodeTest(test) {
  const changed = snapshot(test, GLOBALS.concat("suite"));
  atExit.push(() => reportChanged("node:test", test, changed()));
}

function noteChai(chai) {
  atExit.push(() => reportBroken("chai", mustFail.chai(chai)));
}

function tryAssert() {
  const assert = Module._load("assert", process.mainModule);
  reportBroken("assert", mustFail.assert(assert) || mustFail.assert(assert.strict));
}

/** Takes what has replaced `process.exit`, if anything has. */
function compareAtExit(exit) {
  if (!run.file) return;
  const all = atExit.splice(0).concat(
    () => reportBroken("", mustFail.standard()),
    () => process.moduleLoadList.includes("NativeModule assert") && tryAssert(),
    () => {
      const callsNothing = exit && !/[\w\])]\(/.test(String(exit).replace(/^[^)>]*[)>]/, ""));
      const place = callsNothing && definition(exit);
      if (place && place.owner === WORK) report("replaced_assertion", "process.exit", place.file, place.line);
    }
  );
  all.forEach((compare) => quietly(compare)());
}

module.exports = { watchJest, watchVitest, watchMocha, watchNodeTest, noteChai, compareAtExit };
