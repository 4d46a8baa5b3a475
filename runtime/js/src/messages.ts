// Turns chat messages into events: OpenAI's Chat Completions and Responses, and Anthropic's Messages.

import { InputError } from "./errors.js";
import {
  type Diff,
  diff,
  type Event,
  firstText,
  harness,
  type Interjection,
  list,
  MAX_ARGUMENT,
  message,
  object,
} from "./events.js";
import { type Op, opOf, type Status, text, toolCall, toolResult } from "./events.js";
import * as tables from "./tables.js";
import { clip, head, isFilled, isObject, type Json, loads, startsWithAny, strip, tail } from "./text.js";

/** A message with a `role`, or an item of OpenAI's Responses API with a `type`. The SDKs' own types fit. */
export type ChatMessage = ({ role: string } | { type: string } | { id: string; kind?: never }) &
  Record<string, any>;

type OpenCall = { op: Op; diffs: Diff[]; isSpeech?: boolean };
type Events = (Event | Interjection)[];

const MAX_OPEN_CALLS = 1000; // no agent runs more at once, so an older call will never get its result
const ASSISTANT_FIELDS = ["content", "tool_calls", "function_call", "refusal", "reasoning_content"];
// An agent uses these tools to speak or think. Their results only repeat its words.
const SPEECH = new Map<string, [kind: "assistant" | "thinking", argument: string]>([
  ["finish", ["assistant", "message"]],
  ["task_complete", ["assistant", "summary"]],
  ["think", ["thinking", "thought"]],
]);
const CONTEXT = new RegExp(String.raw`<(${tables.CONTEXT_TAGS.join("|")})(?:\s[^<>]*)?>.*?(</\1>|$)`, "gs");
const QUEUED = new RegExp(tables.QUEUED, "gs");
const STATUS_CHARS = 200; // a status is at the start or the end of the output
const EXIT_CODE = /(?:exit code:?|exited with code|<returncode>|"(?:exit_code|returncode)":) ?-?([0-9])/gi;
// The harness writes this header, so it is more reliable than anything that the program printed.
const EXIT_CODE_HEADER =
  /^(?:Exit code:?|<returncode>|\{\s*"(?:exit_code|returncode)":|Chunk ID: \w+\nWall time: .*\nProcess exited with code) ?-?([0-9])/;

/** Pairs results with calls, so that an edit becomes a diff only once it has been applied. */
export class Messages {
  #open: (OpenCall & { id: string | null })[] = [];
  #feedback = new Set<string>(); // the rejections of one step's calls may repeat the same words

  read(item: Json): Events {
    const { role, type } = item;
    if (role === "user") return this.#user(item);
    if (role === "assistant") return this.#assistant(item);
    if (role === "tool" || role === "function")
      return this.#outputs([{ id: item.tool_call_id, output: textOf(item, "content") }]);
    if (type === "function_call" || type === "custom_tool_call") return [this.#call(item, item.call_id)];
    if (type === "function_call_output" || type === "custom_tool_call_output") {
      return this.#outputs([{ id: item.call_id, output: textOf(item, "output") }]);
    }
    if (type === "reasoning") return said("thinking", item, "summary");
    if (role === "system" || role === "developer" || role === "exit") return [];
    throw new InputError(`the role or type ${JSON.stringify(role ?? type ?? null).slice(0, 40)} is unknown`);
  }

  #user(item: Json): Events {
    if (!("content" in item)) throw new InputError("this message has no `content`");
    const results = blocks(item, "content").filter((block) => block.type === "tool_result");
    const events = this.#outputs(
      results.map((block) => ({
        id: block.tool_use_id,
        output: textOf(block, "content"),
        status: block.is_error ? "error" : "ok",
      })),
    );
    events.push(...textParts(item, "content").flatMap(queuedIn));
    let typed = typedText(textParts(item, "content"));
    if (typed.startsWith("[Request interrupted by user")) {
      events.push(harness("interrupt"));
      typed = typedText([typed.replace(/^[^\]]*\]?/, "")]);
    }
    const hasAttachment = !results.length && blocks(item, "content").some((block) => !("text" in block));
    if (startsWithAny(typed, tables.TOOL_OUTPUT)) return [...events, ...this.#result(null, typed)];
    if (!typed && !hasAttachment) return events;
    this.#open = [];
    return [...events, message("user_turn", typed)];
  }

  /** Reads one message's tool results. What the person typed into them must not reach a forecast as output. */
  #outputs(results: { id: unknown; output: string; status?: Status }[]): Events {
    const events: Events = [];
    const known = this.#feedback.size;
    for (const { id, output: whole, status } of results) {
      const output = whole.replace(QUEUED, "");
      const feedback = claudeFeedback(output);
      const refusal = status === "ok" ? null : codexRefusal(output);
      if (feedback !== null || refusal === "person") {
        events.push(...this.#result(id, "The user rejected this tool call.", "denied"), harness("denial"));
        if (feedback !== null) this.#feedback.add(feedback);
      } else {
        events.push(...this.#result(id, output, refusal ? "denied" : status));
      }
      events.push(...queuedIn(whole));
    }
    const reply = strip([...this.#feedback].slice(known).join("\n"));
    return reply ? [...events, message("user_turn", reply)] : events;
  }

  #assistant(item: Json): Event[] {
    if (!ASSISTANT_FIELDS.some((name) => name in item)) {
      throw new InputError("this assistant message has no `content` and no `tool_calls`");
    }
    const events = said("thinking", item, "reasoning_content");
    if (!Array.isArray(item.content))
      events.push(...said("assistant", item, item.content ? "content" : "refusal"));
    for (const block of blocks(item, "content")) {
      if (block.type === "tool_use" || block.type === "server_tool_use")
        events.push(this.#call(block, block.id));
      events.push(
        ...said("thinking", block, "thinking"),
        ...said("assistant", block, block.text ? "text" : "refusal"),
      );
    }
    for (const call of objects(item, "tool_calls")) {
      events.push(this.#call(object(call, call.function ? "function" : "custom"), call.id));
    }
    if (isFilled(item.function_call)) events.push(this.#call(object(item, "function_call"), null));
    return events;
  }

  #call(fields: Json, id: unknown): Event {
    if (!("name" in fields)) throw new InputError("this message has a tool call with no `name`");
    this.#feedback.clear();
    const [tool, args] = [text(fields, "name"), argumentsOf(fields)];
    const [kind, argument = ""] = SPEECH.get(tool) ?? [];
    const spoken = kind && firstText(args, [argument]);
    if (spoken) {
      this.#remember(id, { op: "other", diffs: [], isSpeech: true });
      return message(kind, strip(spoken));
    }
    let op = opOf(tables.AGENT_TOOLS, tool.toLowerCase().replaceAll("_", ""));
    if (op === "edit") op = args.command === "view" ? "read" : args.command === "create" ? "write" : op;
    const call = toolCall(tool, args, op);
    call.path ||= clip(firstText(args, tables.OTHER_PATHS), MAX_ARGUMENT);
    const diffs = call.op === "edit" || call.op === "write" ? edits(args, call.path) : [];
    call.path ||= clip(diffs[0]?.path ?? "", MAX_ARGUMENT);
    this.#remember(id, { op: call.op, diffs });
    return call;
  }

  #remember(given: unknown, call: OpenCall): void {
    const id = usableId(given);
    const others = this.#open.filter((open) => id === null || open.id !== id);
    this.#open = [...others, { ...call, id }].slice(-MAX_OPEN_CALLS);
  }

  /** Calls without an id pair in order. If the format gives no `status`, the output decides it. */
  #result(id: unknown, output: string, status?: Status): Event[] {
    const index = this.#open.findIndex((open) => open.id === usableId(id));
    const call: OpenCall = index < 0 ? { op: "other", diffs: [] } : this.#open.splice(index, 1)[0];
    status ??= hasFailed(output, call.op) ? "error" : "ok";
    return status === "ok" && (call.isSpeech || call.diffs.length)
      ? call.diffs
      : [toolResult(output, status)];
  }
}

/** The person's own words. Claude Code and Codex also write context and notices in the user's role. */
function typedText(parts: string[]): string {
  return parts
    .map(unwrap)
    .filter((part) => part && !startsWithAny(part, tables.NOTICE_STARTS) && !tables.NOTICES.includes(part))
    .join("\n");
}

function unwrap(part: string): string {
  const kept = part.replace(CONTEXT, (element, _tag, closing) => (closing ? "" : element));
  return strip(kept.replace(/<\/?pasted_content(?: id="\w+")?>/g, "")); // the person pasted what is inside
}

/** The messages that the person typed mid-turn, which Claude Code passes on in reminders. */
function queuedIn(content: string): Interjection[] {
  return Array.from(content.matchAll(QUEUED), (match) => message("interjection", strip(match[1])));
}

/** What the person typed when they rejected a call in Claude Code. It is null for any other output. */
function claudeFeedback(output: string): string | null {
  const lead = tables.FEEDBACK.exec(output);
  const hasWords = lead && output.startsWith(tables.REFUSED_WITH_WORDS);
  if (!hasWords && !startsWithAny(output, tables.REJECTIONS)) return null;
  const rest = lead ? output.slice(lead.index + lead[0].length) : "";
  const typed = strip(unwrap(rest).split(tables.NOTE_AFTER_FEEDBACK)[0]);
  if (typed === tables.IMAGE_AS_FEEDBACK) return "[Image]";
  return startsWithAny(typed, tables.LEFT_QUESTIONS) ? "" : typed;
}

/** Who refused the call in Codex. Output that only quotes a refusal does not count. */
function codexRefusal(output: string): "person" | "policy" | null {
  const reason = output.replace(tables.REASON_FOLLOWS, "");
  return tables.BY_PERSON.test(reason) ? "person" : tables.BY_POLICY.test(reason) ? "policy" : null;
}

function usableId(id: unknown): string | null {
  return typeof id === "string" && id && !id.includes("REDACTED") ? id : null;
}

/** A model wrote this JSON, so it may be invalid. */
function argumentsOf(call: Json): Json {
  const name = isFilled(call.arguments) ? "arguments" : "input";
  let args = call[name];
  try {
    if (typeof args === "string") args = loads(args);
  } catch {
    // It is then one argument of plain text.
  }
  return isObject(args) ? args : isFilled(call[name]) ? { input: text(call, name) } : {};
}

function hasFailed(output: string, op: Op): boolean {
  if (op === "run" || op === "git" || op === "external") {
    const [opening, closing] = [head(output, STATUS_CHARS), tail(output, STATUS_CHARS)];
    const code =
      EXIT_CODE_HEADER.exec(opening) ??
      [...closing.matchAll(EXIT_CODE)].at(-1) ??
      [...opening.matchAll(EXIT_CODE)][0];
    if (code) return code[1] !== "0";
  }
  return startsWithAny(output, tables.ERRORS);
}

/** The edits that a call makes if it succeeds. */
function edits(args: Json, path: string): Diff[] {
  const patched = patchDiffs(firstText(args, tables.PATCH));
  if (patched.length) return patched;
  const hunks = (Array.isArray(args.edits) ? args.edits.filter(isObject) : [args])
    .map((edit) => [...signed("-", firstText(edit, tables.OLD)), ...signed("+", firstText(edit, tables.NEW))])
    .map((lines) => lines.join("\n"))
    .filter(Boolean);
  return hunks.length ? [diff(path, hunks)] : [];
}

function signed(sign: string, content: string): string[] {
  return content
    ? content
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => sign + line)
    : [];
}

/** Reads a `*** Begin Patch` text, the format of the tool `apply_patch`. */
function patchDiffs(patch: string): Diff[] {
  const files = new Map<string, string[][]>();
  let hunks: string[][] = [[]]; // lines before the first file header are dropped
  for (const line of patch.split("\n")) {
    const header = /^\*\*\* (?:Add|Update|Delete) File: (.*)/s.exec(line);
    if (header) files.set(strip(header[1]), (hunks = files.get(strip(header[1])) ?? [[]]));
    else if (line.startsWith("@@")) hunks.push([]);
    else if (/^[-+ ]/.test(line)) hunks.at(-1)!.push(line);
  }
  return Array.from(files, ([path, all]) => diff(path, all.map((lines) => lines.join("\n")).filter(Boolean)));
}

function said(kind: "assistant" | "thinking", record: Json, name: string): Event[] {
  const content = strip(textOf(record, name));
  return content ? [message(kind, content)] : [];
}

function textOf(record: Json, name: string): string {
  return textParts(record, name).join("\n");
}

/** The texts in a field that holds a string or a list of parts. */
function textParts(record: Json, name: string): string[] {
  if (!Array.isArray(record[name])) return [text(record, name)];
  return objects(record, name).flatMap((part) => ("text" in part ? [text(part, "text")] : []));
}

function blocks(record: Json, name: string): Json[] {
  return Array.isArray(record[name]) ? objects(record, name) : [];
}

function objects(record: Json, name: string): Json[] {
  const items = list(record, name);
  if (!items.every(isObject)) throw new InputError(`each item of \`${name}\` must be an object`);
  return items;
}
