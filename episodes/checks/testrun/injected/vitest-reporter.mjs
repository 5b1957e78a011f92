// The reporter that records.cjs adds to Vitest, to record its results in the reports folder.
const Record = globalThis[Symbol.for("runner.Record")];
const STATUSES = { pass: "passed", fail: "failed" };

function add(record, file, task, titles) {
  const { state, errors = [] } = task.result || {};
  const message = errors.map((error) => [error.stack || error.message, error.diff].filter(Boolean).join("\n")).join("\n");
  const shown = [file.name, ...titles].join(" > "), project = file.projectName;
  const aliases = project ? [shown, `|${project}| ${shown}`, ` ${project}  ${shown}`] : [shown];
  if (!task.tasks) {
    record.add(file.filepath, titles, STATUSES[state] || "skipped", { message, aliases });
    return;
  }
  if (state === "fail" && errors.length) {
    record.add(file.filepath, titles, "failed", { message, kind: titles.length ? "test" : "load" });
  }
  for (const inner of task.tasks) add(record, file, inner, [...titles, inner.name]);
}

export default class Reporter {
  onInit() {
    this.record = new Record("vitest");
  }

  // Up to Vitest 3.
  onFinished(files = []) {
    if (this.record.hasEnded) return;
    for (const file of files) add(this.record, file, file, []);
    this.record.end();
  }

  // From Vitest 3.
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }
}
