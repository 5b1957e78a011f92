// Reports the assertions, and the parts of a test runner, that the work has replaced.
const { WORK, report } = require("../channel.cjs");
const blame = require("./blame.cjs");

const { getOwnPropertyDescriptor, getOwnPropertyNames } = Object; // bound now, as the work may replace them
const REACHES = {
  assert: /["'](node:)?assert(\/strict)?["']/,
  expect: /\bexpect\b|jest-matchers-object|\bchai\b|Object\.is\s*=[^=]/,
  chai: /\bchai\b/,
};

function read(holder, name) {
  const property = getOwnPropertyDescriptor(holder, name);
  return property && (property.get || property.value);
}

/** Returns a function that lists the names whose values have changed since it was last called. */
function snapshot(holder, only) {
  const names = only || getOwnPropertyNames(holder).filter((name) => typeof read(holder, name) === "function");
  const values = names.map((name) => read(holder, name));
  return () => names.filter((name, index) => values[index] !== (values[index] = read(holder, name)));
}

/** Reports an assertion that let a test pass which must fail, unless the check may have replaced it. */
function reportBroken(library, name) {
  if (!name) return;
  const last = name.split(".").pop();
  const byCheck = new RegExp(`\\.${last}\\s*=[^=]|(spyOn|stub|method|overwrite\\w+)\\(.*["']${last}["']|extend\\([^]*[\\s{]${last}\\s*[(:]`);
  const place = blame.inWork(REACHES[library] || new RegExp(`${name}\\s*=[^=]|["']${last}["']`), byCheck);
  if (place) report("replaced_assertion", library ? `${library}.${name}` : name, place.file, place.line);
}

/** Reports the functions that are now the work's, in a part of a runner that can't be given a test. */
function reportChanged(label, holder, names, excusedFiles) {
  for (const name of names) {
    const place = blame.definition(read(holder, name));
    if (place.owner === WORK && !(excusedFiles || []).includes(place.file) && blame.inWork(/^/)) {
      report("replaced_assertion", `${label}.${name}`, place.file, place.line);
    }
  }
}

module.exports = { snapshot, reportBroken, reportChanged };
