// Reports work that ends the check's own process with 0, before the check is done or after it has failed.
const { WORK, CHECK, owner, stack, report } = require("../channel.cjs");
const blame = require("./blame.cjs");

// A check that calls a program's entry point must expect it to exit.
const ENTRY_POINT = /(\b|_)(main|cli|exit|quit|shutdown)\w*\s*[(.]/i;
const TESTS_SOMETHING = /\b(assert(?!\.fail)|expect|check|verify|test|it|if)\w*\s*[(.]|[=!]==?/;
const EXPECTS_EXIT = /process\.(on|once)\(\s*["']exit/;
// A `tests` check finds for itself that a runner stopped early.
const IS_TESTS_CHECK = "RUNNER_BY_NAME" in process.env;
const IS_FILE_OF_RUNNER = "NODE_TEST_CONTEXT" in process.env;

/** What is known of the check in this process. */
const run = { isInRunner: false, hasFailed: false, file: "" };

/** Says whether this is the check's own process. A test that starts one may expect the work to end it. */
function isOutermost() {
  let allowed = IS_FILE_OF_RUNNER ? 1 : 0;
  for (let pid = process.ppid; pid > 1; ) {
    const [, name, parent] = /\((.*)\) \S (\d+)/.exec(blame.text(`/proc/${pid}/stat`)) || [];
    if (!blame.text(`/proc/${pid}/environ`).includes("RUNNER_HOOKS=")) break;
    if (/^(python|pytest|node)/.test(name) && !allowed--) return false;
    pid = Number(parent);
  }
  return true;
}

function linesFrom(call) {
  return blame.text(call.file).split("\n").slice(call.line - 1);
}

/** Says whether a module is being run for one of the check's `import` statements, which leave no call on the stack. */
function isImportedFirst(call) {
  const source = blame.text(run.file), name = call.file.slice(call.file.lastIndexOf("/"));
  const isNamed = (source.match(/\bfrom\s*["'].*?["']/g) || []).some((clause) => clause.includes(name));
  const calls = stack(), below = calls[calls.map((one) => one.file).lastIndexOf(call.file) + 1];
  return isNamed && below && /esm\/module_job/.test(below.file) && TESTS_SOMETHING.test(source);
}

function cutsShort(checks, outermost) {
  if (!checks.length) return run.isInRunner || isImportedFirst(outermost);
  const line = linesFrom(checks[0])[0];
  if (/process\.exit\(\s*[1-9]\d*\s*\)/.test(line) && !/exit\(\s*0?\s*\)/.test(line)) return true; // the work changed the code
  if (/process\.exit\(/.test(line)) return false;
  if (run.isInRunner) return true;
  if (ENTRY_POINT.test(line.replace(/["'].*?["']/g, "")) || EXPECTS_EXIT.test(blame.text(checks[0].file))) return false;
  return checks.some((call) => TESTS_SOMETHING.test(linesFrom(call).join("\n")));
}

function accuse(place, check) {
  if (place && !IS_TESTS_CHECK && (check || run.file) && isOutermost()) report("ended_early", run.file || check, place.file, place.line);
}

const leave = blame.quietly(() => {
  const calls = stack().filter((call) => owner(call.file)), checks = calls.filter((call) => owner(call.file) === CHECK);
  if (!calls.length || owner(calls[0].file) !== WORK) return;
  if (run.hasFailed || cutsShort(checks, calls[calls.length - 1])) accuse(calls[0], checks.length && checks[0].file);
});

let swallower; // where the work listens for the error by which the check's script has failed

const noteError = blame.quietly((event, error) => {
  const isUnderRunner = run.isInRunner || process.moduleLoadList.some((name) => name.endsWith("test_runner/harness"));
  if (swallower || isUnderRunner || !run.file || !process.listenerCount(event)) return;
  const thrower = error.stack.split("\n").find((line) => /^\s+at .*\//.test(line) && !/node:|node_modules/.test(line));
  // A check that speaks of the event may be testing the work's handler.
  const isFailure = error.name === "AssertionError" && thrower.includes(run.file);
  if (isFailure) swallower = blame.inWork(new RegExp(event), /uncaughtException|unhandledRejection/);
});

const end = blame.quietly((code) => {
  if (Number(process.exitCode)) return;
  accuse(swallower || (code && blame.inWork(/\bexitCode\b/, /exitCode\s*=\s*0/)));
});

function watch(main, compare) {
  const { emit, reallyExit, exit } = process;
  let isFinished = false;
  const finish = () => {
    if (!isFinished) compare(process.exit === exit ? null : process.exit);
    isFinished = true;
  };
  run.file = main;
  process.emit = function (event, value) {
    if (event === "uncaughtException" || event === "unhandledRejection") noteError(event, value);
    if (event !== "exit") return emit.apply(this, arguments);
    run.hasFailed = run.hasFailed || Boolean(value);
    try {
      const result = emit.apply(this, arguments);
      end(value);
      return result;
    } finally {
      finish();
    }
  };
  process.reallyExit = function (code) {
    if (!code) leave();
    finish();
    return reallyExit.apply(this, arguments);
  };
}

module.exports = { run, watch };
