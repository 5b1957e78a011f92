// Starts the project's own server and waits for it. It has its own process session, and ends with the jail.
import { spawn } from "node:child_process";
import { openSync } from "node:fs";
import { get } from "node:http";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { markBrowserProcesses } from "./clock.mjs";

const KEPT_BYTES = 20_000;
const NOT_YET = [502, 503, 504]; // what a proxy or a server that is still starting answers

/** Sends one of the messages in `guard/messages.py`. The reply is always an error. */
function tellGuard(...fields) {
  try {
    openSync(["/run/runner/guard", ...fields].join("\x1f"));
  } catch {}
}

/** Asks for the page. Returns "ready", "listening" or "closed". */
function requestPage(host, url, withinMs) {
  return new Promise((answer) => {
    const options = { hostname: host, headers: { host: url.host, accept: "text/html" }, agent: false };
    const request = get(url, { ...options, signal: AbortSignal.timeout(Math.ceil(withinMs)) });
    let state = "closed";
    request.on("socket", (socket) => socket.on("connect", () => (state = "listening")));
    request.on("error", () => answer(state));
    request.on("response", (response) => {
      response.on("error", () => {}).resume();
      answer(NOT_YET.includes(response.statusCode) ? state : "ready");
    });
  });
}

export class Server {
  #printed = Buffer.alloc(0);
  #exitCode = null;

  constructor({ argv, port, within_ms }) {
    this.withinMs = within_ms;
    this.isAlive = markBrowserProcesses();
    tellGuard("testing");
    tellGuard("starting", "work");
    // Through a shell, so that a missing program is reported as it is for any other check.
    const child = spawn("/bin/sh", ["-c", 'exec "$@"', "sh", ...argv], {
      detached: true,
      stdio: ["pipe", "pipe", "pipe"], // some servers stop when their input ends
      env: { ...process.env, PORT: String(port) },
    });
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (data) => (this.#printed = Buffer.concat([this.#printed, data]).subarray(-KEPT_BYTES)));
    }
    child.on("exit", (code, signal) => (this.#exitCode = code ?? 128 + constants.signals[signal]));
  }

  /** The end of what it has printed. */
  get output() {
    return this.#printed.toString();
  }

  /** Waits until it answers at `url`. Returns why it never did, or null. */
  async fault(url) {
    for (const deadline = performance.now() + this.withinMs; ; ) {
      // A command that ends well may have left the server in the background.
      const ended = this.#exitCode !== null && (this.#exitCode !== 0 || !this.isAlive());
      const left = Math.max(deadline - performance.now(), 1000);
      let state = await requestPage("127.0.0.1", url, left);
      if (state === "closed") state = await requestPage("::1", url, left);
      if (state === "ready") return null;
      await sleep(100); // lets its last output arrive
      if (ended) {
        const detail = `the server exited with code ${this.#exitCode} before it answered on port ${url.port}`;
        return { detail, exit_code: this.#exitCode };
      }
      if (performance.now() > deadline) {
        const what = state === "closed" ? "did not listen" : "gave no page";
        return { detail: `the server ${what} on port ${url.port} within ${this.withinMs / 1000} s` };
      }
    }
  }
}
