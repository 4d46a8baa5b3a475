// A client for `turnsight serve` that needs only Node. In Electron, use it from the main process.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

export class TurnsightError extends Error {
  constructor({ code, message, data }) {
    super(message);
    this.name = "TurnsightError";
    this.code = code;
    this.type = data.type; // such as "unknown_conversation"
  }
}

export class Turnsight {
  #child;
  #ended;
  #failure = null;
  #waiting = new Map(); // the server answers calls in this order
  #lastId = 0;

  /** Start the server. `command` is how turnsight is run, and `options` are those of `serve`. */
  constructor({ command = ["turnsight"], options = [] } = {}) {
    const [program, ...rest] = command;
    // An unread pipe would fill up and stall the server, so its log goes where ours does.
    const stdio = ["pipe", "pipe", "inherit"];
    this.#child = spawn(program, [...rest, "serve", ...options], { stdio, windowsHide: true });
    this.#child.stdin.on("error", () => {}); // the server has gone, which "close" reports
    this.#child.on("error", (error) => this.#fail(error));
    this.#ended = new Promise((resolve) =>
      this.#child.on("close", (code, signal) => {
        this.#fail(new Error(`turnsight ended with ${signal ?? `exit code ${code}`}`));
        resolve();
      }),
    );
    createInterface({ input: this.#child.stdout }).on("line", (line) => this.#receive(line));
  }

  /**
   * Call a method, and return its result. An AbortSignal cancels the call.
   * `onWarning` receives the warnings of a `score_file` that is called with `warnings: true`.
   */
  async call(method, params = {}, { signal, onWarning } = {}) {
    signal?.throwIfAborted();
    if (this.#failure) throw this.#failure;
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    const cancel = () => this.#send({ method: "cancel", params: { id } });
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject, onWarning }));
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  /** Let the server answer what it was asked, and wait for it to end. */
  stop() {
    this.#child.stdin.end();
    return this.#ended;
  }

  #send(message) {
    this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  #receive(line) {
    if (!line.endsWith("}")) return; // the server was killed as it wrote
    const message = JSON.parse(line);
    if (message.method === "warning") {
      this.#waiting.get(message.params.id)?.onWarning?.(message.params.message);
    }
    if (message.method) return;
    // The answer to a line that was too long has no id, so it belongs to the oldest waiting call.
    const id = message.id ?? this.#waiting.keys().next().value;
    const call = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (message.error) call?.reject(new TurnsightError(message.error));
    else call?.resolve(message.result);
  }

  #fail(error) {
    this.#failure ??= error;
    for (const call of this.#waiting.values()) call.reject(this.#failure);
    this.#waiting.clear();
  }
}
