// The entry point for browsers and web views, on onnxruntime-web. It also runs in Node, without native code.

// package.json maps this name to the small CPU-only build in a browser, and to the build for Node there.
import * as runtime from "#onnxruntime-web";

import { InputError } from "./errors.js";
import { Model } from "./model.js";
import type { Precision, ReadFile } from "./results.js";

export * from "./api.js";

export interface LoadOptions {
  /** By default the bundle chooses. */
  precision?: Precision;
}

/** Loads a bundle from the URL of its folder, or through a function that reads its files. */
export async function load(bundle: string | URL | ReadFile, { precision }: LoadOptions = {}): Promise<Model> {
  if (typeof bundle === "function")
    return Model.load({ location: "bundle", read: bundle, runtime }, precision);
  if (typeof bundle !== "string" && !(bundle instanceof URL)) {
    throw new InputError("`load` takes the URL of a bundle's folder, or a function that reads its files");
  }
  const location = String(bundle).replace(/\/$/, "");
  return Model.load({ location, read: (name) => download(`${location}/${name}`), runtime }, precision);
}

async function download(url: string): Promise<Uint8Array> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
