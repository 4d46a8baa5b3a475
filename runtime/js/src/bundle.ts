// A bundle: its manifest, and its files as tokenizers and graphs, checked against their hashes.

import type * as Ort from "onnxruntime-common";

import { BundleError, firstLine, InputError } from "./errors.js";
import { HARNESS_EVENTS, KINDS, OPS, STATUSES } from "./events.js";
import { FEATURES } from "./rendering.js";
import type { Band, Precision, ReadFile } from "./results.js";
import { isObject } from "./text.js";
import { createTokenizer, type Tokenize } from "./tokenizer.js";

export type Platt = [a: number, b: number];
export type Calibration = Record<string, Platt | null>;

/** The keys of `hindsight.json` that scoring needs. docs/bundles.md describes each. */
export interface Manifest {
  model: string;
  d_vec: number;
  window: number;
  max_len: number;
  max_chars: number;
  unknown_source: number;
  groups: string[];
  platt: Calibration;
  reply: { max_chars: number; platt: Calibration };
  language?: LanguageSpec;
  base_rate?: number;
  bands?: Band[];
  precision?: string;
  int8?: { only?: boolean };
  sha256?: Record<string, string>;
}

export interface LanguageSpec {
  message_tokens: [head: number, tail: number];
  answer_tokens: [head: number, tail: number];
  reading_share: number;
  standing: Platt;
  endings: string[];
  request_types: string[];
}

/** Where a bundle comes from, and what runs it. */
export interface Source {
  /** Names the bundle in errors. */
  location: string;
  read: ReadFile;
  runtime: Pick<typeof Ort, "InferenceSession" | "Tensor">;
  threads?: number;
}

export type Feeds = Record<string, [type: "int64" | "float32", values: ArrayLike<number>, shape: number[]]>;
export type Graph = <Name extends string>(
  feeds: Feeds,
  ...outputs: Name[]
) => Promise<Record<Name, Float32Array>>;

const MANIFEST = "hindsight.json";
const LAYOUT = {
  d_feat: FEATURES,
  kinds: KINDS,
  ops: OPS,
  statuses: STATUSES,
  harness_events: HARNESS_EVENTS,
};
// A manifest must have these keys, with values of the same types. An array's length counts too.
const REQUIRED = { model: "", d_vec: 0, window: 0, max_len: 0, max_chars: 0, unknown_source: 0, groups: [] };
const CALIBRATED = { platt: { corr: [0, 0] }, reply: { max_chars: 0, platt: { corr: [0, 0] } } };
const LANGUAGE: LanguageSpec = {
  ...{ message_tokens: [0, 0], answer_tokens: [0, 0], reading_share: 0 },
  ...{ standing: [0, 0], endings: [], request_types: [] },
};

export class Bundle {
  readonly #sessions: Ort.InferenceSession[] = [];

  private constructor(
    private readonly source: Source,
    readonly manifest: Manifest,
    readonly precision: Precision,
  ) {}

  static async open(source: Source, requested?: Precision): Promise<Bundle> {
    if (![undefined, "fp32", "int8"].includes(requested)) {
      throw new InputError(`precision must be "fp32" or "int8", not ${JSON.stringify(requested)}`);
    }
    const manifest = await naming(source, MANIFEST, async () => parseManifest(await source.read(MANIFEST)));
    const precision = requested ?? (manifest.precision === "int8" ? "int8" : "fp32");
    if (precision === "int8" ? !manifest.int8 : manifest.int8?.only) {
      const remedy =
        precision === "int8" ? "`turnsight quantize` adds them" : "`turnsight export` makes them";
      throw new BundleError(`${source.location}: this bundle has no ${precision} graphs; ${remedy}`);
    }
    return new Bundle(source, manifest, precision);
  }

  tokenizer(name: string): Promise<Tokenize> {
    return naming(this.source, name, async () => createTokenizer(decode(await this.#file(name))));
  }

  async graph(part: "encoder" | "reply" | "level2" | "text" | "message"): Promise<Graph> {
    const hasInt8 = this.manifest.language ? part !== "level2" : part === "encoder";
    const name = this.precision === "int8" && hasInt8 ? `${part}.int8.onnx` : `${part}.onnx`;
    const { InferenceSession, Tensor } = this.source.runtime;
    // Only the transformer gains from threads and from the search for operators to fuse.
    const large = part === "text" || part === "message";
    const session = await naming(this.source, name, async () =>
      InferenceSession.create(await this.#file(name), {
        intraOpNumThreads: large ? this.source.threads : 1,
        graphOptimizationLevel: large ? "all" : "basic",
        enableMemPattern: false, // it plans memory for each shape, and ours seldom repeat
        logSeverityLevel: 4, // failures reach the caller as errors
        extra: { session: { intra_op: { allow_spinning: "0" } } },
      }),
    );
    this.#sessions.push(session);
    // Each tensor is a copy, because onnxruntime-web hands its buffer over to a worker.
    const tensor = (...[type, values, shape]: Feeds[string]) =>
      type === "int64"
        ? new Tensor(BigInt64Array.from(values, BigInt), shape)
        : new Tensor(Float32Array.from(values), shape);
    return (feeds, ...outputs) =>
      naming(this.source, name, async () => {
        const inputs = session.inputNames.map((input) => [input, tensor(...feeds[input])]);
        const results = await session.run(Object.fromEntries(inputs), outputs);
        const values = outputs.map((output) => [output, results[output].data as Float32Array] as const);
        if (!values.every(([, data]) => data.every(Number.isFinite))) {
          throw new Error("damaged: it gave a value that is not a finite number");
        }
        return Object.fromEntries(values) as Record<(typeof outputs)[number], Float32Array>;
      });
  }

  async close(): Promise<void> {
    for (const session of this.#sessions.splice(0)) await session.release();
  }

  async #file(name: string): Promise<Uint8Array> {
    const bytes = await this.source.read(name);
    const expected = this.manifest.sha256?.[name];
    // A browser offers no hashing to a page that came from another machine without HTTPS.
    if (expected && crypto.subtle) {
      const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes as BufferSource));
      const found = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
      if (found !== expected) throw new Error(`damaged: its SHA-256 is not the one in ${MANIFEST}`);
    }
    return bytes;
  }
}

/** Turns any failure of `work` into a `BundleError` that names the file. */
async function naming<T>(source: Source, file: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw new BundleError(`${source.location}/${file}: ${firstLine(cause)}`, { cause });
  }
}

function parseManifest(bytes: Uint8Array): Manifest {
  const manifest = JSON.parse(decode(bytes));
  if (manifest?.adapter && !manifest.d_vec)
    throw new Error("this bundle holds only an adapter, which needs Python");
  if (![2, 3].includes(manifest?.format)) {
    throw new Error(
      `this bundle has format ${manifest?.format}, and the JavaScript package reads formats 2 and 3`,
    );
  }
  if (manifest.summary) throw new Error("the JavaScript package reads no bundle with `summary`");
  for (const [key, expected] of Object.entries(LAYOUT)) {
    if (String(manifest[key]) !== String(expected)) throw new Error(`\`${key}\` must be ${expected}`);
  }
  requireShape(
    manifest,
    { ...REQUIRED, ...CALIBRATED, ...(manifest.format === 3 && { language: LANGUAGE }) },
    [],
  );
  return manifest;
}

function requireShape(value: unknown, shape: unknown, path: string[]): void {
  if (typeof value !== typeof shape || value === null || Array.isArray(value) !== Array.isArray(shape)) {
    throw new Error(`damaged: \`${path.join(".")}\` is missing or has the wrong type`);
  }
  for (const [key, part] of isObject(shape) || Array.isArray(shape) ? Object.entries(shape) : []) {
    requireShape((value as Record<string, unknown>)[key], part, [...path, key]);
  }
}

function decode(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}
