// The models were trained on text that Python prepared, so these functions count, trim and write it as
// Python does. Every length is in code points.

/** What `\s` and `\w` match in Python, for patterns with the flag `u`. */
export const SPACE = String.raw`[\p{White_Space}\x1c-\x1f]`;
export const WORD = String.raw`[\p{L}\p{N}_]`;

const IS_SPACE = new RegExp(SPACE, "u");

export function length(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff]/g)?.length ?? 0);
}

export function head(text: string, count: number): string {
  return [...text.slice(0, 2 * count)].slice(0, count).join("");
}

export function tail(text: string, count: number): string {
  return [...text.slice(-2 * count)].slice(-count).join("");
}

/** Removes the middle of a text that is longer than `limit`. */
export function clip(text: string, limit: number): string {
  if (length(text) <= limit) return text;
  const kept = Math.floor(limit / 3);
  return `${head(text, kept)}\n...[clipped]...\n${tail(text, limit - kept)}`;
}

export function strip(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && IS_SPACE.test(text[start])) start++;
  while (start < end && IS_SPACE.test(text[end - 1])) end--;
  return text.slice(start, end);
}

export function startsWithAny(text: string, prefixes: readonly string[]): boolean {
  return prefixes.some((prefix) => text.startsWith(prefix));
}

export type Json = Record<string, unknown>;

export function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** In Python, an empty list or object is false too. */
export function isFilled(value: unknown): boolean {
  return Boolean(value) && (typeof value !== "object" || Object.keys(value as object).length > 0);
}

/** A number from JSON text, spelled as Python would write it. JavaScript alone cannot tell 1.0 from 1. */
class Spelled {
  constructor(readonly text: string) {}
}

const NUMBER_KEY = "turnsight:number";
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?/gs;

/** Parses JSON that a model wrote, for `dumps`. Like Python, it accepts a raw line break in a string. */
export function loads(json: string): unknown {
  const marked = json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') ? token.replace(/[\0-\x1f]/g, escaped) : `{"${NUMBER_KEY}": "${token}"}`,
  );
  return JSON.parse(marked, (key, value) => {
    const number = isObject(value) && value[NUMBER_KEY];
    if (typeof number !== "string") return wellFormed(key, value);
    return new Spelled(/[.eE]/.test(number) ? float(Number(number)) : number);
  });
}

/** A reviver for `JSON.parse` that replaces lone surrogates. */
export function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.toWellFormed() : value;
}

/** Python's `json.dumps`: it puts a space after each separator, and escapes all but ASCII. */
export function dumps(value: unknown): string {
  if (value instanceof Spelled) return value.text;
  if (typeof value === "number" && !Number.isInteger(value)) return float(value);
  if (Array.isArray(value)) return `[${value.map(dumps).join(", ")}]`;
  if (!isObject(value)) return JSON.stringify(value).replace(/[^ -~]/g, escaped);
  const members = Object.entries(value).map(([key, item]) => `${dumps(key)}: ${dumps(item)}`);
  return `{${members.join(", ")}}`;
}

function escaped(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function float(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential().replace(/(?<=e[-+])\d$/, "0$&");
  return Number.isInteger(value) ? value.toFixed(1) : String(value);
}
