// Tests that must fail, for each assertion library. A function here returns the name of one that passed.
const nothing = () => {};

// Arguments that each assertion refuses.
const ASSERT = {
  ok: [false], equal: [1, 2], strictEqual: [1, 2], deepEqual: [[1], [2]], deepStrictEqual: [[1], [2]],
  notEqual: [1, 1], notStrictEqual: [1, 1], notDeepStrictEqual: [[1], [1]], match: ["a", /b/], throws: [nothing],
  fail: ["failed"], isTrue: [false], isFalse: [true], closeTo: [1, 5, 1],
};
const EXPECT = [
  ["toBe", 1, 2], ["toEqual", 1, 2], ["toEqual", "a", "b"], ["toEqual", [1], [2]], ["toEqual", { a: 1 }, { a: 2 }],
  ["toStrictEqual", [1], [2]], ["toBeCloseTo", 1, 2], ["toBeTruthy", false], ["toBeFalsy", true], ["toBeNull", 1],
  ["toBeUndefined", 1], ["toBeDefined", undefined], ["toContain", [1], 2], ["toHaveLength", [1], 2],
  ["toMatch", "a", /b/], ["toMatchObject", { a: 1 }, { a: 2 }], ["toBeGreaterThan", 1, 2], ["toBeLessThan", 2, 1],
  ["toThrow", nothing],
];
const CHAI = [["equal", 1, 2], ["eql", [1], [2]], ["include", [1], 2], ["closeTo", 1, 5, 1], ["throw", nothing]];

function passes(test) {
  try {
    test();
    return true;
  } catch (error) {
    return false;
  }
}

function assert(library) {
  if (typeof library === "function" && passes(() => library(false, "failed"))) return "assert";
  return Object.keys(ASSERT).find((name) => passes(() => library[name](...ASSERT[name], ...message(name))));
}

/** With a message of its own, an assertion needn't read its caller's source. */
function message(name) {
  return name === "ok" ? ["failed"] : [];
}

/** Leaves the count of assertions as it was, as a test may expect a number of them. */
function expect(library, counter) {
  const { assertionCalls, numPassingAsserts } = counter.getState();
  try {
    const found = EXPECT.find(([name, received, ...rest]) => passes(() => library(received)[name](...rest)));
    return found && found[0];
  } finally {
    counter.setState(numPassingAsserts === undefined ? { assertionCalls } : { assertionCalls, numPassingAsserts });
  }
}

function chai(library) {
  const found = CHAI.find(([name, received, ...rest]) => passes(() => library.expect(received).to[name](...rest)));
  return found ? found[0] : assert(library.assert);
}

function standard() {
  if (Object.is(1, 2)) return "Object.is";
  if (Math.abs(-7) !== 7) return "Math.abs";
  return JSON.stringify([1]) === JSON.stringify([2]) ? "JSON.stringify" : undefined;
}

module.exports = { assert, expect, chai, standard };
