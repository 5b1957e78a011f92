// Measures the browser's CPU time, which unlike wall time is the same on a busy host as on an idle one.
import { readFileSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const STUCK_CPU_MS = 6_000, STUCK_WALL_MS = 40_000;

export class Stuck extends Error {}

function orElse(fallback, read) {
  try {
    return read();
  } catch {
    return fallback; // the thread has just ended
  }
}

const statusAt = (folder) => orElse("", () => readFileSync(`${folder}/stat`, "latin1")).split(") ").pop().split(" ");
const sessionOf = (pid) => statusAt(`/proc/${pid}`)[3];
const others = () => readdirSync("/proc").filter((name) => +name && +name !== process.pid);
let isBrowser = () => true;

/**
 * From now on, only the sessions that exist already count as the browser.
 * Returns a function that tells whether any other process is alive.
 */
export function markBrowserProcesses() {
  const sessions = new Set(others().map(sessionOf));
  isBrowser = (pid) => sessions.has(sessionOf(pid));
  return () => others().some((pid) => !isBrowser(pid) && statusAt(`/proc/${pid}`)[0] !== "Z");
}

/** Milliseconds used by each thread of the browser. */
function threads() {
  const used = new Map();
  for (const pid of others().filter(isBrowser)) {
    for (const tid of orElse([], () => readdirSync(`/proc/${pid}/task`))) {
      const fields = statusAt(`/proc/${pid}/task/${tid}`);
      used.set(tid, (+fields[11] + +fields[12]) * 10 || 0);
    }
  }
  return used;
}

/** Returns a function that tells how long the busiest thread has worked since now. */
export function stopwatch() {
  const start = threads();
  return () => Math.max(0, ...[...threads()].map(([tid, ms]) => ms - (start.get(tid) ?? 0)));
}

/** Awaits a step that should be quick, and throws `Stuck` if it takes too much CPU or wall time. */
export async function unlessStuck(step) {
  const since = performance.now(), pending = Symbol();
  let worked;
  for (;;) {
    const value = await Promise.race([step, sleep(500, pending)]);
    if (value !== pending) return value;
    worked ??= stopwatch();
    if (worked() > STUCK_CPU_MS || performance.now() - since > STUCK_WALL_MS) throw new Stuck();
  }
}
