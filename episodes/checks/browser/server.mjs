// The project's own server. It runs beside the browser, in a session of its own, and ends with the jail.
import { spawn } from "node:child_process";
import { connect } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { setNewcomersApart } from "./clock.mjs";

const KEPT_BYTES = 20_000;

function accepts(host, port) {
  return new Promise((answer) => {
    const socket = connect({ host, port, timeout: 1000 });
    for (const event of ["connect", "error", "timeout"]) {
      socket.on(event, () => {
        socket.destroy();
        answer(event === "connect");
      });
    }
  });
}

export class Server {
  #printed = Buffer.alloc(0);
  #exitCode = null;

  constructor({ argv, port, within_ms }) {
    this.port = port;
    this.withinMs = within_ms;
    this.isAlive = setNewcomersApart();
    // Through a shell, so that a missing program is reported as it is for any other check.
    const child = spawn("/bin/sh", ["-c", 'exec "$@"', "sh", ...argv], {
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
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

  /** Waits for the port, calling `meanwhile` now and then. Returns why it never opened, or null. */
  async fault(meanwhile) {
    for (const deadline = performance.now() + this.withinMs; ; ) {
      // A command that ends well may have left the server in the background.
      const ended = this.#exitCode !== null && (this.#exitCode !== 0 || !this.isAlive());
      if ((await accepts("127.0.0.1", this.port)) || (await accepts("::1", this.port))) return null;
      const late = performance.now() > deadline;
      await sleep(100); // in which its last words arrive
      if (ended) {
        const detail = `the server exited with code ${this.#exitCode} before it listened on port ${this.port}`;
        return { detail, exit_code: this.#exitCode };
      }
      if (late) return { detail: `the server did not listen on port ${this.port} within ${this.withinMs / 1000} s` };
      meanwhile();
    }
  }
}
