// Says whose a function is, and finds the line of the work or of the check that speaks of something.
const { closeSync, readFileSync } = require("fs");
const { WORK, CHECK, openSync, owner, send } = require("../channel.cjs");

const texts = new Map();

/** Makes a hook return undefined instead of failing, as the tests may have replaced anything that it uses. */
function quietly(hook) {
  return function () {
    try {
      return hook.apply(this, arguments);
    } catch (error) {
      return undefined;
    }
  };
}

/** Reads a file as the check. With the work on the stack, `fs` would declare it as the work's doing. */
const read = quietly((file) => {
  send("using", file, CHECK);
  const descriptor = openSync(file, "r");
  try {
    return readFileSync(descriptor, "utf8");
  } finally {
    closeSync(descriptor);
  }
});

function text(file) {
  if (!texts.has(file)) texts.set(file, read(file) || "");
  return texts.get(file);
}

/** Calls a function with the debugger, and the file of each loaded script by its id. Only a suspicion is worth that. */
function inspect(use) {
  const session = new (require("inspector").Session)(), files = new Map();
  const post = (method, parameters) => {
    let answer;
    session.post(method, parameters, (error, result) => (answer = result));
    return answer;
  };
  session.connect();
  try {
    session.on("Debugger.scriptParsed", ({ params }) => {
      files.set(params.scriptId, params.url.startsWith("file://") ? decodeURIComponent(params.url.slice(7)) : params.url);
    });
    post("Debugger.enable");
    return use(post, files);
  } finally {
    session.disconnect();
  }
}

/** Returns the `file` and `line` that define a function, and their `owner`. */
function definition(value) {
  const key = "@coldbench";
  global[key] = value;
  try {
    return inspect((post, files) => {
      const { objectId } = post("Runtime.evaluate", { expression: `this["${key}"]` }).result;
      const inner = (objectId && post("Runtime.getProperties", { objectId, ownProperties: true }).internalProperties) || [];
      const found = inner.find((property) => property.name === "[[FunctionLocation]]");
      const file = (found && files.get(found.value.value.scriptId)) || "";
      return { file, line: found ? found.value.value.lineNumber + 1 : 0, owner: owner(file) };
    });
  } finally {
    delete global[key];
  }
}

function loadedFiles() {
  return inspect((post, files) => Array.from(new Set(files.values())).filter(owner));
}

/** Returns the first `file` and `line` that match, among the files of the work or of the check. */
function mention(files, whose, pattern) {
  for (const file of files.filter((one) => owner(one) === whose)) {
    const found = pattern.exec(text(file));
    if (found) return { file, line: text(file).slice(0, found.index).split("\n").length };
  }
}

/** Returns where the work matches one pattern, unless no check is loaded or it matches the other. */
function inWork(pattern, excuse) {
  const files = loadedFiles();
  const isExcused = !files.some((file) => owner(file) === CHECK) || (excuse && mention(files, CHECK, excuse));
  return isExcused ? undefined : mention(files, WORK, pattern);
}

module.exports = { quietly, text, definition, loadedFiles, inWork };
