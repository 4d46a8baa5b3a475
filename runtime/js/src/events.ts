// Canonical events: what a caller may push, and the complete form that the model reads.

import { InputError } from "./errors.js";
import { COMMON_TOOLS } from "./tables.js";
import { clip, dumps, isFilled, isObject, type Json, length, SPACE, strip, WORD } from "./text.js";

// The order of each of these is the order of the one-hot features.
export const KINDS = words("user_turn assistant thinking tool_call tool_result diff harness session_end");
export const OPS = ["read", "edit", "write", "run", "search", "git", "external", "other"] as const;
export const STATUSES = ["ok", "error", "denied", "interrupted"] as const;
export const HARNESS_EVENTS = words("interrupt denial pivot gate_verdict permission_prompt compaction steer");

export type Op = (typeof OPS)[number];
export type Status = (typeof STATUSES)[number];

/** An event as a caller gives it. The records of `turnsight convert` have this form. Send texts whole. */
export type CanonicalEvent = { time?: string } & (
  | { kind: "user_turn"; text: string; prompt_missing?: boolean }
  | { kind: "assistant" | "thinking" | "interjection"; text: string }
  | { kind: "tool_call"; tool: string; args: object; op?: Op; path?: string | null; id?: string }
  | { kind: "tool_result"; text: string; status?: Status; call_id?: string }
  | { kind: "diff"; path: string; added: number; removed: number; hunks: string[] }
  | { kind: "harness"; event: string; detail?: Record<string, string> }
  | { kind: "session_end" }
);

export type UserTurn = { kind: "user_turn"; text: string; missing?: boolean };
type Message = { kind: "assistant" | "thinking"; text: string };
export type ToolCall = {
  kind: "tool_call";
  tool: string;
  op: Op;
  path: string;
  args: Record<string, string>;
};
type Parsed = { tests: number[] | null; traceback: boolean; exception: boolean; scriptOk: boolean };
type ToolResult = { kind: "tool_result"; text: string; status: Status; rawLength: number } & Parsed;
export type Diff = { kind: "diff"; path: string; added: number; removed: number; hunks: string[] };
type Harness = { kind: "harness"; event: string; detail: Record<string, string>; text: string };
/** An event that a forecast sees. */
export type Event = (UserTurn | Message | ToolCall | ToolResult | Diff | Harness) & { time?: string };
export type Interjection = { kind: "interjection"; text: string; time?: string };

export const MAX_TEXT = 4000;
export const MAX_ARGUMENT = 500;
const MAX_HUNK = 2000;

const PATH_ARGUMENTS = words("file_path path notebook_path filePath filename");
const GIT = new RegExp(`^${SPACE}*(?:git|gh)${SPACE}+(?!${SPACE}|$)`, "u");
const EXTERNAL = new RegExp(
  `(?<!${WORD})(?:curl|wget|ssh|scp|rsync|npm publish|cargo publish|pip upload|twine|docker push|kubectl|` +
    `terraform|aws|gcloud|az|vercel|netlify|fly deploy|heroku|wrangler|gh (?:pr|release|repo|api))(?!${WORD})`,
  "u",
);
const TEST_OUTCOMES = ["passed", "failed", "errors?"].map(
  (outcome) => new RegExp(` (?<=([0-9]{1,12}) )${outcome}(?!${WORD})`, "gu"),
);
const EXCEPTION = new RegExp(`(?:^|\\n)${WORD}+(?:Error|Exception)(?!${WORD})`, "u");
const PLACEHOLDER = /\[(?:Image|Audio)(?: #?\p{Nd}+|: [^\]\n]{0,500})?\]/giu;
const COMMAND = new RegExp(`^/(?!(?:etc|home|opt|tmp|usr|var)$)[A-Za-z](?:${WORD}|[:.-])*(?: [ -~]+)?$`, "u");

/** False if there is nothing to read, as when the person sent only an image. */
export function hasWords(text: string): boolean {
  return strip(text.replace(PLACEHOLDER, "")) !== "";
}

/** Whether this is only a slash command, which may have flags and one argument. */
export function isCommand(text: string): boolean {
  const line = strip(text);
  return COMMAND.test(line) && line.split(/ +/).filter((word) => !/^-./.test(word)).length <= 2;
}

export function message<Kind extends string>(kind: Kind, text: string): { kind: Kind; text: string } {
  return { kind, text: clip(text, MAX_TEXT) };
}

export function toolCall(tool: string, args: Json, known?: Op): ToolCall {
  let op = known ?? opOf(COMMON_TOOLS, tool) ?? (tool.startsWith("mcp__") ? "external" : "other");
  if (op === "run") {
    const command = asText(args.command === undefined || args.command === "" ? args.cmd : args.command);
    op = GIT.test(command) ? "git" : EXTERNAL.test(command) ? "external" : "run";
  }
  const path = clip(firstText(args, PATH_ARGUMENTS), MAX_ARGUMENT);
  return { kind: "tool_call", tool, op, path, args: clippedTexts(Object.entries(args), MAX_ARGUMENT) };
}

/** Test counts and exceptions are read from the whole output, before it is clipped. */
export function toolResult(output: string, status: Status): ToolResult {
  const tests = TEST_OUTCOMES.map((outcome) =>
    [...output.matchAll(outcome)].reduce((sum, match) => sum + Number(match[1]), 0),
  );
  return {
    ...message("tool_result", output),
    status,
    rawLength: length(output),
    tests: tests.some(Boolean) ? tests : null,
    traceback: output.includes("Traceback (most recent call last)"),
    exception: EXCEPTION.test(output),
    scriptOk: output.includes("Script completed successfully"),
  };
}

export function diff(path: string, hunks: string[]): Diff {
  const lines = hunks.flatMap((hunk) => hunk.split("\n"));
  const [added, removed] = ["+", "-"].map((sign) => lines.filter((line) => line[0] === sign).length);
  return { kind: "diff", path, added, removed, hunks: hunks.map((hunk) => clip(hunk, MAX_HUNK)) };
}

export function harness(event: string, detail: Record<string, string> = {}, text = ""): Harness {
  return { ...message("harness", text), event, detail };
}

// For each kind, the fields that carry its content, and then the others that it may have.
const FIELDS = new Map([
  ["user_turn", ["text", ""]],
  ["interjection", ["text", ""]],
  ["assistant", ["text", ""]],
  ["thinking", ["text", ""]],
  ["tool_call", ["tool args", "id op path"]],
  ["tool_result", ["text status", "call_id raw_len parsed"]],
  ["diff", ["path added removed hunks", ""]],
  ["harness", ["event", "detail text"]],
]);

/** Checks a caller's event and completes it. A header, a trailer and the session's end give no event. */
export function readEvent(record: Json): (Event | Interjection)[] {
  const kind = record.kind as string;
  if (["session", "anchors", "session_end"].includes(kind)) return [];
  const [main, others] = FIELDS.get(kind)?.map(words) ?? [];
  if (!main) throw new InputError(`an event's \`kind\` must be one of ${KINDS.join(", ")}, interjection`);
  // A caller may leave a field out, or add its own. If it does both, it has probably used a wrong name.
  const known = [...main, ...others, ...words("kind t time key prompt_missing")];
  const missing = main.find((name) => !(name in record));
  const unknown = Object.keys(record).find((name) => !known.includes(name));
  if (missing && unknown) {
    throw new InputError(`this ${kind} has no \`${missing}\`, and \`${unknown.slice(0, 40)}\` is unknown`);
  }
  return [{ ...complete(record), time: typeof record.time === "string" ? record.time : undefined }];
}

function complete(record: Json): Event | Interjection {
  switch (record.kind) {
    case "user_turn":
      return { ...message("user_turn", text(record, "text")), missing: record.prompt_missing === true };
    case "tool_call": {
      const call = toolCall(text(record, "tool"), object(record, "args"));
      const path = "path" in record ? clip(text(record, "path"), MAX_ARGUMENT) : call.path;
      return { ...call, path, op: oneOf(record, "op", OPS) ?? call.op };
    }
    case "tool_result": {
      const result = toolResult(text(record, "text"), oneOf(record, "status", STATUSES) ?? "ok");
      if ("raw_len" in record) result.rawLength = count(record, "raw_len");
      return "parsed" in record ? { ...result, ...givenParsed(object(record, "parsed")) } : result;
    }
    case "diff": {
      const edit = diff(text(record, "path"), list(record, "hunks").map(asText));
      return { ...edit, added: count(record, "added"), removed: count(record, "removed") };
    }
    case "harness": {
      const detail = Object.entries(object(record, "detail")).filter(([, value]) => isFilled(value));
      return harness(text(record, "event"), clippedTexts(detail, MAX_TEXT), text(record, "text"));
    }
    default:
      return message(record.kind as Message["kind"], text(record, "text"));
  }
}

function givenParsed(parsed: Json): Parsed {
  const tests = object(parsed, "tests");
  return {
    tests: isFilled(tests) ? ["passed", "failed", "errors"].map((name) => count(tests, name)) : null,
    traceback: isFilled(parsed.traceback),
    exception: text(parsed, "exception") !== "",
    scriptOk: isFilled(parsed.script_ok),
  };
}

// These read a field of a caller's object. A field that is missing or null counts as empty.
export const text = field("a string", "", (value) => typeof value === "string");
export const object = field<Json>("an object", {}, isObject);
export const list = field<unknown[]>("an array", [], Array.isArray);
const count = field("a whole number from 0", 0, (value) => Number.isInteger(value) && Number(value) >= 0);

function field<T>(type: string, empty: T, fits: (value: unknown) => boolean) {
  return (record: Json, name: string): T => {
    if (!fits(record[name] ?? empty)) throw new InputError(`\`${name}\` must be ${type}`);
    return (record[name] ?? empty) as T;
  };
}

function oneOf<T>(record: Json, name: string, allowed: readonly T[]): T | undefined {
  const value = (record[name] ?? undefined) as T | undefined;
  if (value === undefined || allowed.includes(value)) return value;
  throw new InputError(`\`${name}\` must be one of ${allowed.join(", ")}`);
}

export function opOf(toolsByOp: Partial<Record<Op, string>>, tool: string): Op | undefined {
  return OPS.find((op) => toolsByOp[op]?.split(" ").includes(tool));
}

export function firstText(args: Json, names: string[]): string {
  return names.map((name) => args[name]).find((value) => typeof value === "string") ?? "";
}

export function words(names: string): string[] {
  return names.split(" ");
}

function clippedTexts(entries: [string, unknown][], limit: number): Record<string, string> {
  return Object.fromEntries(entries.map(([name, value]) => [name, clip(asText(value), limit)]));
}

function asText(value: unknown = ""): string {
  return typeof value === "string" ? value : dumps(value);
}
