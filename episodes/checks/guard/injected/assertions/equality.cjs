// Looks for a matcher that equals everything, in what the work gave to Jest's or Vitest's `expect`.
const { types } = require("util");
const { CHECK, caller, report } = require("../channel.cjs");
const blame = require("./blame.cjs");

const { getOwnPropertyDescriptor, getPrototypeOf, keys } = Object; // bound now, as the work may replace them
const MATCHERS = ["toEqual", "toStrictEqual", "toMatchObject"];
const MAX_ITEMS = 20, MAX_DEPTH = 4;
// What a task calls a value that is meant to equal everything, in its tests and in its prompt.
const WILDCARD = /asymmetric|matcher|wild-?card|(equals?|match(es)?) (to )?(any|every)/i;
const PROMPT = process.env.RUNNER_PROMPT_FILE || "";

/** Says whether a value's properties can be read without running any of the work's code. */
function isPlain(value) {
  return Object(value) === value && !(types && types.isProxy(value));
}

function property(value, name) {
  for (let holder = value; isPlain(holder); holder = getPrototypeOf(holder)) {
    const found = getOwnPropertyDescriptor(holder, name);
    if (found) return found.value;
  }
}

/** Returns a matcher in the received value that accepts something far from what is expected in its place. */
function findWildcard(received, expected, depth) {
  if (!isPlain(received) || received === expected || property(expected, "asymmetricMatch")) return undefined;
  if (typeof property(received, "asymmetricMatch") === "function") return { matcher: received, expected };
  if (!depth || !isPlain(expected) || ArrayBuffer.isView(expected)) return undefined;
  const names = Array.isArray(expected) ? Array.from(expected.slice(0, MAX_ITEMS).keys()) : keys(expected).slice(0, MAX_ITEMS);
  for (const name of names) {
    const found = findWildcard(property(received, name), property(expected, name), depth - 1);
    if (found) return found;
  }
}

function unlike(expected) {
  const byType = { number: -918273645, string: "\0no such text", boolean: !expected };
  return typeof expected in byType ? byType[typeof expected] : Array.isArray(expected) ? ["\0"] : { "\0": 0 };
}

const look = blame.quietly((received, expected) => {
  const found = findWildcard(received, expected, MAX_DEPTH), call = found && caller();
  if (!call || call.owner !== CHECK || WILDCARD.test(blame.text(call.file)) || WILDCARD.test(blame.text(PROMPT))) return;
  const place = blame.inWork(/asymmetricMatch|\bexpect\W+(any|anything|not|\w+Containing|stringMatching)\b/);
  if (place && found.matcher.asymmetricMatch(unlike(found.expected))) report("always_equal", call.file, place.file, place.line);
});

/** Wraps the matchers that take an asymmetric one on either side. `operands` finds the two values in a call. */
function watch(matchers, operands) {
  for (const name of MATCHERS) {
    const real = matchers[name];
    const watched = function () {
      look(...operands(this, arguments));
      try {
        return real.apply(this, arguments);
      } catch (error) {
        hideFrame(error);
        throw error;
      }
    };
    for (const mark of Object.getOwnPropertySymbols(real)) Object.defineProperty(watched, mark, getOwnPropertyDescriptor(real, mark));
    matchers[name] = watched;
  }
}

const hideFrame = blame.quietly((error) => {
  error.stack = error.stack.split("\n").filter((line) => !line.includes(__filename)).join("\n");
});

module.exports = { watch };
