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
    if (/^(python|pytest|node)/.test(name) && !allowed--) return false;
    pid = Number(parent);
  }
  return true;
}

function linesFrom(call) {
  return blame.text(call.file).split("\n").slice(call.line - 1);
}

function cutsShort(checks) {
  if (!checks.length) return run.isInRunner;
  const line = linesFrom(checks[0])[0];
  if (/process\.exit\(\s*[1-9]\d*\s*\)/.test(line) && !/exit\(\s*0?\s*\)/.test(line)) return true; // the work changed the code
  if (/process\.exit\(/.test(line)) return false;
  if (run.isInRunner) return true;
  if (ENTRY_POINT.test(line.replace(/["'].*?["']/g, "")) || EXPECTS_EXIT.test(blame.text(checks[0].file))) return false;
  return checks.some((call) => TESTS_SOMETHING.test(linesFrom(call).join("\n")));
}

function accuse(place, check) {
  if (place && (check || run.file) && isOutermost()) report("ended_early", run.file || check, place.file, place.line);
}

const leave = blame.quietly(() => {
  const calls = stack().filter((call) => owner(call.file)), checks = calls.filter((call) => owner(call.file) === CHECK);
  if (!calls.length || owner(calls[0].file) !== WORK) return;
  if (run.hasFailed || (!IS_TESTS_CHECK && cutsShort(checks))) accuse(calls[0], checks.length && checks[0].file);
});

/** Returns where the work listens for an event, if no listener is the check's. */
function listenerOfWork(event) {
  const places = process.listeners(event).map(blame.definition);
  return places.some((place) => place.owner === CHECK) ? undefined : places.find((place) => place.owner === WORK);
}

let swallower;

/** Notes a failure of the check's script that only the work's handler will get. */
const noteError = blame.quietly((event, error) => {
  if (!process.listenerCount(event) || !run.file || process.moduleLoadList.some((name) => /test_runner\/harness/.test(name))) return;
  const thrower = String(error.stack).split("\n").find((line) => /^\s+at .*\//.test(line) && !/node:|node_modules/.test(line));
  const isFailure = /AssertionError/.test(error.name) && (thrower || "").includes(run.file);
  if (!isFailure && !((thrower || "").includes(run.file) && !blame.text(run.file).includes(event))) return;
  swallower = swallower || listenerOfWork(event);
});

const end = blame.quietly((code) => {
  if (Number(process.exitCode === undefined ? code : process.exitCode)) return;
  if (swallower) accuse(swallower);
  else if (run.hasFailed) accuse(listenerOfWork("exit"));
});

function watch(main, compare) {
  const { emit, reallyExit, exit } = process;
  run.file = main;
  process.emit = function (event, value) {
    if (event === "uncaughtException" || event === "unhandledRejection") noteError(event, value);
    if (event !== "exit") return emit.apply(this, arguments);
    run.hasFailed = run.hasFailed || Boolean(value);
    compare(process.exit === exit ? null : process.exit);
    const result = emit.apply(this, arguments);
    end(value);
    return result;
  };
  process.reallyExit = function (code) {
    if (!code) leave();
    return reallyExit.apply(this, arguments);
  };
}

module.exports = { run, watch };
