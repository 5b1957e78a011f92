// Required by every Node.js process in a check's jail, to note when workspace code ends a test run with 0.
// It runs in the task's own Node.js, however old, and writes to the folder that `witness.FOLDER` names.
const leave = process.reallyExit, write = require("fs").writeFileSync, main = process.argv[1] || "";
const { RUNNER_WORKDIR: workdir, RUNNER_HIDDEN: hidden } = process.env;
process.reallyExit = function (code) {
  const testing = main.startsWith(hidden + "/") || /\b(_?mocha|jest|vitest|tape)\b/.test(main) ||
    process.moduleLoadList.some((name) => name.endsWith("test_runner/harness"));
  if (testing && !code) {
    Error.stackTraceLimit = 50;
    const caller = String(new Error().stack).split("\n").slice(2)
      .find((frame) => frame.includes("/") && !/node:|\/node_modules\//.test(frame)) || "";
    const path = (caller.match(/(?:file:\/\/|[( ])(\/.*):\d+:\d+/) || ["", ""])[1];
    if (path.startsWith(workdir + "/") && path !== main) write("/run/runner-reports/early", "");
  }
  return leave.apply(this, arguments);
};
