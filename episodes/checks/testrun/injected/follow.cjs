// Appended to preload.cjs where a check names its tests: has the outermost runner name every test that it runs.
// Each runner decides that by itself otherwise, from the number of test files or from its settings.
const runner = (/\/_?(jest|vitest|mocha)(\.[cm]?js)?$/.exec(main) || [])[1];
if (runner && !process.env.RUNNER_NODE_TESTING) {
  process.env.RUNNER_NODE_TESTING = "1";
  // Jest reads its arguments at once, and may then run tests in this process that read them too.
  const given = [...process.argv];
  if (runner === "jest") setImmediate(() => (process.argv = given));
  const args = process.argv, isReporter = (arg) => /^(--reporter|-R)(=|$)/.test(arg);
  if (runner === "mocha") {
    // Mocha's own listing shows suites by indentation alone, which the work's logging would disturb.
    for (let at; (at = args.findIndex(isReporter)) > 0; ) args.splice(at, args[at].includes("=") ? 1 : 2);
    args.splice(2, 0, "--reporter=tap");
  } else if (!args.some((arg) => isReporter(arg) || arg === "--json")) {
    args.splice(2, 0, runner === "jest" ? "--verbose=true" : "--reporter=verbose");
  }
}
