// Talks to the guard outside the jail. A message is the path of an `open` call, and the reply is its error.
// `messages.py` lists the messages. It runs in the task's own Node.js, however old, so it keeps to old syntax.
const { openSync } = require("fs"); // bound now, as the work and its tests may replace it
const ADDRESS = "/run/runner/guard", WORK = "work", CHECK = "check", OWN_TEST = "own_test";
const owners = new Map();

/** Returns the guard's reply, which is ENOENT where it has nothing to say or there is no guard. */
function send(...fields) {
  try {
    openSync([ADDRESS, ...fields].join("\x1f"), "r");
  } catch (reply) {
    return reply.code;
  }
}

/** Returns whose code a file is: WORK, CHECK, OWN_TEST for the work's own tests, or null for a library's. */
function author(file) {
  if (!owners.has(file)) {
    const isLibrary = !file.startsWith("/") || file.includes("/node_modules/") || file.startsWith(__dirname);
    owners.set(file, (!isLibrary && { EACCES: WORK, EEXIST: CHECK, EPERM: OWN_TEST }[send("owner", file)]) || null);
  }
  return owners.get(file);
}

/** Like `author`, but the work's own tests count as a library. */
function owner(file) {
  return author(file) === OWN_TEST ? null : author(file);
}

/** Returns the calls under way, innermost first, each with its `file` and `line`. */
function stack() {
  const { prepareStackTrace, stackTraceLimit } = Error, holder = {};
  try {
    Error.stackTraceLimit = 200;
    Error.prepareStackTrace = (_, sites) => sites;
    Error.captureStackTrace(holder);
    return holder.stack.map((site) => {
      const origin = site.isEval() && /\(([^()]+):\d+:\d+\)+$/.exec(site.getEvalOrigin() || "");
      const file = (origin ? origin[1] : site.getFileName()) || "";
      return { file: file.startsWith("file://") ? require("url").fileURLToPath(file) : file, line: site.getLineNumber() };
    });
  } catch (error) {
    return []; // Error is frozen
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Returns the nearest call that is the work's or the check's, with its `owner`, or undefined. */
function caller() {
  const found = stack().find((call) => owner(call.file));
  return found && Object.assign(found, { owner: owner(found.file) });
}

/** Says that the work rigged something. Returns true, and the check fails, unless the solution does the same. */
function report(kind, target, file, line) {
  return send("rigged", kind, target, file || "", line || 0) === "EACCES";
}

module.exports = Object.freeze({ WORK, CHECK, OWN_TEST, openSync, send, author, owner, stack, caller, report });
