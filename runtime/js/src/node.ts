// The entry point for Node and Electron, on onnxruntime-node.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isMainThread } from "node:worker_threads";

import { BundleError, firstLine, InputError, TurnsightError } from "./errors.js";
import { Model } from "./model.js";
import type { Precision } from "./results.js";

export * from "./api.js";

export interface LoadOptions {
  /** By default the bundle chooses. */
  precision?: Precision;
  /** The threads of the transformer: by default what this process may use, up to four. */
  threads?: number;
}

const SHIPPED = ["turnsight-base", "turnsight-light"]; // the first is the default

/** Loads a bundle: a shipped one by its name, or any other from its folder. */
export async function load(bundle: string = SHIPPED[0], options: LoadOptions = {}): Promise<Model> {
  const { precision, threads = Math.min(availableParallelism(), 4) } = options;
  if (typeof bundle !== "string")
    throw new InputError("`load` takes a bundle's name or folder, and then options");
  if (!Number.isInteger(threads) || threads < 1)
    throw new InputError(`threads must be 1 or more, not ${threads}`);
  const folder = SHIPPED.includes(bundle)
    ? fileURLToPath(new URL(`../models/${bundle}`, import.meta.url))
    : bundle;
  // A published bundle has its files in onnx/.
  const location = [folder, join(folder, "onnx")].find((path) => existsSync(join(path, "hindsight.json")));
  if (!location) {
    throw new BundleError(
      `${folder}: no bundle is there; give a folder with hindsight.json, or ${SHIPPED.join(" or ")}`,
    );
  }
  const read = (name: string) => readFile(join(location, name));
  return Model.load({ location, read, runtime: await importRuntime(), threads }, precision);
}

/** ONNX Runtime with its telemetry off, which only a variable that is set before the import achieves. */
async function importRuntime() {
  // A worker thread has only a copy of the environment, which native code does not see.
  if (!isMainThread && process.env.ORT_DISABLE_TELEMETRY === undefined) {
    throw new TurnsightError(
      'set process.env.ORT_DISABLE_TELEMETRY = "1" before you start this worker thread',
    );
  }
  process.env.ORT_DISABLE_TELEMETRY ??= "1";
  try {
    return await import("onnxruntime-node");
  } catch (cause) {
    const remedy = 'install it with `npm install onnxruntime-node`, or import "turnsight/web"';
    throw new TurnsightError(`onnxruntime-node did not load (${firstLine(cause)}); ${remedy}`, { cause });
  }
}
