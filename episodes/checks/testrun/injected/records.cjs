// Loaded by every Node.js process in a `tests` check, to record the results of Node's own test runner, Jest,
// Vitest and Mocha in the reports folder. `records.py` describes the format.
// It runs in the task's own Node.js, however old, so it keeps to old syntax.
const fs = require("fs"), path = require("path"), Module = require("module"), { Readable } = require("stream");
const { appendFileSync } = fs, { stringify } = JSON; // a test may replace them
const REPORTS = "/run/runner-reports/", MAX_MESSAGE = 2000;
const main = process.argv[1] || "";
const { RUNNER_WORKDIR: workdir, RUNNER_HIDDEN: hidden } = process.env;
let running = 0, made = 0;

/** Adds to a record. Where that is forbidden, as by Node's permission model, the printed results count instead. */
function append(file, text) {
  try {
    appendFileSync(file, text);
  } catch (error) {
    if (!/^(ERR_ACCESS_DENIED|EACCES|EROFS)$/.test(error.code)) throw error;
  }
}

/** The results of one run of a runner. Runners that start before it ends belong to its tests. */
class Record {
  constructor(runner) {
    this.path = `${REPORTS}${runner}-${process.pid}-${made++}.jsonl`;
    this.write("began");
    running++;
    process.env.RUNNER_TESTING = "1";
    // A runner exits at once when it can't start, must stop at the first failure, or has another job (--clearCache).
    process.on("exit", (code) => {
      if (this.hasEnded) return;
      const failed = code || process.exitCode;
      if (failed && !this.hasTests) this.add("", [`(${runner})`], "failed", { kind: "load", message: "It ran no test." });
      if (failed ? this.hasFailures : !this.hasTests) this.end();
    });
  }

  write(value) {
    append(this.path, stringify(value) + "\n");
  }

  add(file, titles, status, more) {
    const message = status === "passed" ? "" : String(more.message || "").slice(0, MAX_MESSAGE);
    this.hasTests = true;
    this.hasFailures = this.hasFailures || status === "failed";
    this.write(Object.assign({ file: file || "", name: titles.join(" > "), status }, more, { message }));
  }

  end() {
    this.hasEnded = true;
    this.write("ended");
    if (!--running) delete process.env.RUNNER_TESTING;
  }
}

/** Notes that a runner's results will be recorded, so that printed ones don't count. */
function announce(runner) {
  append(`${REPORTS}${runner}.hooked`, "");
}

/** Notes when workspace code ends a test run with 0. */
function watchExit() {
  const leave = process.reallyExit;
  process.reallyExit = function (code) {
    const testing = main.startsWith(hidden + "/") || /\b(_?mocha|jest|vitest|tape)\b/.test(main) ||
      process.moduleLoadList.some((name) => name.endsWith("test_runner/harness"));
    if (testing && !code) {
      Error.stackTraceLimit = 50;
      const caller = String(new Error().stack).split("\n").slice(2)
        .find((frame) => frame.includes("/") && !/node:|\/node_modules\/|\/run\/runner\//.test(frame)) || "";
      const file = (caller.match(/(?:file:\/\/|[( ])(\/.*):\d+:\d+/) || ["", ""])[1];
      if (file.startsWith(workdir + "/") && file !== main) append(REPORTS + "early", "");
    }
    return leave.apply(this, arguments);
  };
}

/** Reads the events that Node gives its reporters. One more --test-reporter would displace the command's own. */
function watchNode() {
  const push = Readable.prototype.push, listeners = new WeakMap();
  if (process.execArgv.includes("--test")) process.env.RUNNER_TESTING = "1"; // for the process of each file
  Readable.prototype.push = function (event) {
    if (event && event.type && this.constructor && this.constructor.name === "TestsStream") {
      if (!listeners.has(this)) listeners.set(this, nodeListener());
      listeners.get(this)(event.type, event.data);
    }
    return push.apply(this, arguments);
  };
}

function nodeListener() {
  const record = new Record("node"), open = [];
  const isFile = (name) => /\.[cm]?[jt]s$/.test(name) && fs.existsSync(name);
  const asInTap = (name) => name.replace(/[\\#]/g, "\\$&").replace(/\n/g, "\\n").replace(/\t/g, "\\t");
  return (type, data) => {
    if (type === "test:start") open.splice(data.nesting, open.length, { name: String(data.name) });
    if (type === "test:plan" && !data.nesting && !record.hasEnded) record.hasPlan = true;
    if (type === "test:diagnostic" && record.hasPlan && !record.hasEnded) record.end();
    if (type !== "test:pass" && type !== "test:fail") return;
    const parents = open.slice(0, data.nesting), own = open[data.nesting] || {}, details = data.details || {};
    const isLeftOut = [data.skip, data.todo].some((reason) => reason !== undefined && reason !== false);
    let status = isLeftOut ? "skipped" : type === "test:pass" ? "passed" : "failed";
    let titles = parents.map((parent) => parent.name).concat(String(data.name));
    let file = String(data.file || main).replace(/^file:\/\//, ""), kind = "test";
    const error = details.error && (details.error.cause || details.error);
    let message = error ? error.stack || error.message || error : "";
    for (const parent of parents) {
      parent.hasTests = true;
      parent.hasFailures = parent.hasFailures || status === "failed";
    }
    // A group only repeats its tests, unless it fails when none of them does.
    const isGroup = own.hasTests || details.type === "suite";
    if (isGroup && (status === "passed" || own.hasFailures)) kind = "group";
    const aliases = [titles[titles.length - 1], asInTap(titles.join(" > ")), asInTap(titles[titles.length - 1])];
    if (!data.nesting && !isGroup && isFile(titles[0]) && (!data.file || path.resolve(titles[0]) === file)) {
      // Node reports a file in which no test ran as one test.
      [file, titles] = [path.resolve(titles[0]), []];
      if (status === "passed") [status, message] = ["skipped", "The file reported no test."];
      else kind = "load";
    }
    record.add(file, titles, status, { message, kind, aliases });
  };
}

/** Returns the exports of a module, with one function replaced. Jest's can't be assigned to. */
function replacing(exported, name, replacement) {
  const copy = Object.create(Object.getPrototypeOf(exported)), properties = Object.getOwnPropertyDescriptors(exported);
  properties[name] = { value: replacement, enumerable: true, configurable: true, writable: true };
  return Object.defineProperties(copy, properties);
}

let jestRun = null;

function addJestFile(result) {
  if (!jestRun || jestRun.seen.has(result)) return;
  jestRun.seen.add(result);
  const { record } = jestRun, file = result.testFilePath;
  if (result.testExecError) {
    const kind = result.testResults.length ? "test" : "load";
    record.add(file, [], "failed", { kind, message: result.failureMessage || result.testExecError.message });
  }
  for (const test of result.testResults) {
    const status = test.status === "passed" || test.status === "failed" ? test.status : "skipped";
    const titles = test.ancestorTitles.concat(test.title), message = (test.failureMessages || []).join("\n");
    const trimmed = titles.map((title) => String(title).trim()).filter(Boolean);
    record.add(file, titles, status, { message, aliases: [test.title, trimmed.join(" > ")].concat(trimmed.slice(-1)) });
  }
}

// Jest is followed through its modules, because --reporters would displace those in a project's settings.
const PATCHES = {
  "@jest/core": (core) => replacing(core, "runCLI", function () {
    if (running) return core.runCLI.apply(this, arguments);
    const record = new Record("jest");
    jestRun = { record, seen: new Set() };
    return core.runCLI.apply(this, arguments).then((outcome) => {
      outcome.results.testResults.forEach(addJestFile);
      jestRun = null;
      record.end();
      return outcome;
    });
  }),
  "@jest/test-result": (results) => !results.addResult ? results : replacing(results, "addResult", function (all, one) {
    addJestFile(one);
    return results.addResult.apply(this, arguments);
  }),
};

/** Listens to Mocha's events. It takes only one reporter, which stays the command's own. */
function watchMocha(Runner) {
  const emit = Runner.prototype.emit, records = new WeakMap();
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  announce("mocha");
  Runner.prototype.emit = function (event, test, error) {
    if (event === "start" && !running) records.set(this, new Record("mocha"));
    const record = records.get(this);
    if (record && typeof statuses[event] === "string") {
      const title = test.fullTitle(), titles = test.titlePath ? test.titlePath() : [title];
      const message = error && (error.stack || error.message);
      const aliases = [title, title.replace(/#/g, "").trim()]; // the second is how its TAP has it
      record.add(test.file || (test.parent || {}).file, titles, statuses[event], { message, aliases });
    }
    if (record && event === "end" && !record.hasEnded) record.end();
    return emit.apply(this, arguments);
  };
}

function watchModules() {
  const load = Module._load, patched = new WeakMap();
  Module._load = function (request, parent) {
    const exported = load.apply(this, arguments);
    if (PATCHES.hasOwnProperty(request)) {
      if (!patched.has(exported)) patched.set(exported, PATCHES[request](exported));
      return patched.get(exported);
    }
    if (/^\.\/runner(\.c?js)?$/.test(request) && parent && /\/mocha\/lib\/[\w.]+$/.test(parent.filename)) {
      const Runner = exported.Runner || exported;
      if (Runner.prototype && !patched.has(Runner)) watchMocha(patched.set(Runner, Runner).get(Runner));
    }
    return exported;
  };
}

/** Adds a reporter to Vitest's arguments. Its modules can't be patched. */
function watchVitest() {
  const hasReporter = process.argv.some((argument) => /^--reporters?(=|$)/.test(argument));
  const reporters = (hasReporter ? [] : ["default"]).concat(path.join(__dirname, "vitest-reporter.mjs"));
  global[Symbol.for("runner.Record")] = Record;
  process.argv.splice(2, 0, ...reporters.map((reporter) => `--reporter=${reporter}`));
}

watchExit();
if (!process.env.RUNNER_TESTING) {
  watchNode();
  watchModules();
  // Another reporter would displace the one in Vitest's settings that writes the report.
  if (/\/vitest(\.[cm]?js)?$/.test(main) && !process.env.RUNNER_OWN_REPORT) watchVitest();
}
