// The text that the encoder reads for an event, and the numbers that go beside it. See docs/tensors.md.

import { type Event, HARNESS_EVENTS, KINDS, OPS, STATUSES } from "./events.js";
import { clip, dumps, head, length } from "./text.js";

export const FEATURES = 69;
// Where each feature stands. The first four open a one-hot block.
const [KIND, OP, STATUS, HARNESS] = [0, 8, 16, 20];
const [TEXT_LENGTH, RAW_LENGTH, ADDED, REMOVED, RESULT_FLAGS, POSITION, HUNKS] = [27, 28, 29, 30, 31, 36, 38];

export function render(event: Event, maxChars: number): string {
  const half = Math.floor(maxChars / 2);
  switch (event.kind) {
    case "user_turn":
      return `USER\n${clip(event.text, maxChars)}`;
    case "assistant":
      return `AGENT\n${clip(event.text, maxChars)}`;
    case "thinking":
      return `THINK\n${clip(event.text, Math.floor(maxChars / 3))}`;
    case "tool_call": {
      const body = event.args.command || event.args.cmd || head(dumps(event.args), 400);
      return `CALL ${event.tool} op=${event.op} path=${event.path}\n${clip(body, half)}`;
    }
    case "tool_result": {
      const tests = event.tests ? ` tests=${event.tests[0]}p/${event.tests[1]}f/${event.tests[2]}e` : "";
      const flags = [event.traceback && "traceback", event.scriptOk && "script_ok"].filter(Boolean).join(" ");
      return `RESULT status=${event.status}${tests} ${flags}\n${clip(event.text, half)}`;
    }
    case "diff":
      return `DIFF ${event.path} +${event.added} -${event.removed}\n${clip(event.hunks.join("\n"), maxChars)}`;
    case "harness": {
      const { kind = "", text, path, condition } = event.detail;
      return `HARNESS ${event.event} ${kind}\n${clip(text || path || condition || "", 300)}`;
    }
  }
}

/** `index` is the event's place in its conversation, from 0. */
export function features(event: Event, index: number): Float32Array {
  const row = new Float32Array(FEATURES);
  const oneHot = (offset: number, names: readonly string[], name: string) => {
    if (names.includes(name)) row[offset + names.indexOf(name)] = 1;
  };
  oneHot(KIND, KINDS, event.kind);
  row[POSITION] = scaled(index, 8);
  row[TEXT_LENGTH] = scaled("text" in event ? length(event.text) : 0, 10);
  if (event.kind === "tool_call") oneHot(OP, OPS, event.op);
  if (event.kind === "harness") oneHot(HARNESS, HARNESS_EVENTS, event.event);
  if (event.kind === "tool_result") {
    const [passed, failed] = event.tests ?? [0, 0];
    const flags = [event.traceback, failed > 0, passed > 0 && failed === 0, event.scriptOk, event.exception];
    oneHot(STATUS, STATUSES, event.status);
    row[RAW_LENGTH] = scaled(event.rawLength, 10);
    row.set(flags.map(Number), RESULT_FLAGS);
  }
  if (event.kind === "diff") {
    row[ADDED] = scaled(event.added, 6);
    row[REMOVED] = scaled(event.removed, 6);
    row[HUNKS] = scaled(event.hunks.length, 3);
  }
  return row;
}

function scaled(count: number, scale: number): number {
  return Math.round((Math.log1p(count) / scale) * 1e4) / 1e4;
}
