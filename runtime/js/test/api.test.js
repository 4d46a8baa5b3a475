// What the stored results do not cover: the order of calls, bad input, damaged bundles and telemetry.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";

import { load } from "../dist/node.js";
import * as web from "../dist/web.js";

const LIGHT = fileURLToPath(new URL("../models/turnsight-light", import.meta.url));
const ENTRY = JSON.stringify(import.meta.resolve("../dist/node.js"));
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const MESSAGES = [user("Fix it."), assistant("Done."), user("No, it still fails."), assistant("Fixed now.")];
const model = await load("turnsight-light");

async function scoreOf(messages, scorer = model) {
  const live = scorer.conversation();
  await live.pushAll(messages);
  return live.score();
}

function copyOfLight(t, subfolder = "") {
  const folder = mkdtempSync(join(tmpdir(), "turnsight é "));
  t.after(() => rmSync(folder, { recursive: true }));
  cpSync(LIGHT, join(folder, subfolder), { recursive: true });
  return folder;
}

test("calls that are not awaited keep their order, so a forecast never sees its reply", async () => {
  const live = model.conversation();
  const scores = await Promise.all(MESSAGES.map((message) => (live.push(message), live.score())));
  assert.deepEqual(scores, [null, await scoreOf(MESSAGES.slice(0, 2)), null, await scoreOf(MESSAGES)]);
});

test("pushAll gives the reading of the last reply", async () => {
  const reading = await model.conversation().pushAll([...MESSAGES, user("Thanks."), assistant("Bye.")]);
  assert.deepEqual(reading, await model.read("Thanks."));
});

test("pushAll adds nothing and closes no call if one message is refused", async () => {
  const edit = assistant([{ type: "tool_use", id: "1", name: "Write", input: { path: "a", content: "b" } }]);
  const result = user([{ type: "tool_result", tool_use_id: "1", content: "ok" }]);
  const live = model.conversation();
  await live.pushAll([MESSAGES[0], edit]);
  await assert.rejects(
    live.pushAll([result, { role: "robot" }]),
    /InputError: event 2: .*"robot" is unknown/,
  );
  await live.push(result);
  assert.deepEqual(await live.score(), await scoreOf([MESSAGES[0], edit, result]));
});

test("a wrong argument gets an error that names the cause", async () => {
  const live = model.conversation();
  const circular = user("a");
  circular.self = circular;
  await assert.rejects(live.push("Fix it."), /InputError: an event must be an object/);
  await assert.rejects(live.push(), /InputError: an event must be an object/);
  await assert.rejects(live.push(MESSAGES), /InputError: .*`pushAll`/);
  await assert.rejects(live.push(circular), /InputError: an event must be JSON/);
  await assert.rejects(live.pushAll(MESSAGES[0]), /InputError: `pushAll` takes an array/);
  await assert.rejects(model.read(MESSAGES[0]), /InputError: `read` takes the text/);
  await assert.rejects(load(LIGHT, { precision: "fp16" }), /InputError: precision must be/);
  await assert.rejects(load(LIGHT, { threads: 0 }), /InputError: threads must be/);
  await assert.rejects(load({ precision: "int8" }), /InputError: `load` takes/);
  await assert.rejects(load("turnsight-lite"), /BundleError: turnsight-lite: no bundle.*turnsight-light/);
  await assert.rejects(web.load(), /InputError: `load` takes the URL/);
});

test("close finishes the calls before it, and refuses those after it", async () => {
  const own = await load(LIGHT);
  const [reading] = await Promise.all([own.read("Wrong."), own.close()]);
  assert.deepEqual(reading, await model.read("Wrong."));
  await assert.rejects(own.read("Wrong."), /InputError: this model is closed/);
});

test("a published bundle loads from its onnx/ folder", async (t) => {
  assert.deepEqual(await scoreOf(MESSAGES, await load(copyOfLight(t, "onnx"))), await scoreOf(MESSAGES));
});

test("a damaged or missing file is named", async (t) => {
  const folder = copyOfLight(t);
  writeFileSync(join(folder, "reply.onnx"), "cut short");
  await assert.rejects(load(folder), /BundleError: .*reply.onnx: damaged: its SHA-256/);
  rmSync(join(folder, "encoder.onnx"));
  await assert.rejects(load(folder), /BundleError: .*encoder.onnx: .*no such file/);
  writeFileSync(join(folder, "hindsight.json"), "<!doctype html>");
  await assert.rejects(load(folder), /BundleError: .*hindsight.json: .*not valid JSON/);
});

test("a manifest that this package cannot follow is refused", async (t) => {
  const folder = copyOfLight(t);
  const manifest = JSON.parse(readFileSync(join(LIGHT, "hindsight.json")));
  for (const [change, error, precision] of [
    [{ format: 1 }, /has format 1, and the JavaScript package reads formats 2 and 3/],
    [{ format: 3 }, /`language` is missing/],
    [{ summary: true }, /`summary`/],
    [{ ops: ["read"] }, /`ops` must be/],
    [{ window: "24" }, /`window` is missing or has the wrong type/],
    [{ platt: { corr: [1] } }, /`platt.corr.1` is missing/],
    [{ adapter: {}, d_vec: undefined }, /only an adapter/],
    [{ int8: undefined }, /no int8 graphs/, "int8"],
    [{ int8: { only: true } }, /no fp32 graphs/, "fp32"],
  ]) {
    writeFileSync(join(folder, "hindsight.json"), JSON.stringify({ ...manifest, ...change }));
    await assert.rejects(load(folder, { precision }), error);
  }
});

test("the WebAssembly entry point runs in Node, with a function that reads the files", async () => {
  const score = await scoreOf(MESSAGES, await web.load((name) => readFile(join(LIGHT, name))));
  assert.ok(Math.abs(score.p_correction - (await scoreOf(MESSAGES)).p_correction) < 1e-4);
});

test("importing prints and sets nothing, and loading turns telemetry off", () => {
  const script = `const { load } = await import(${ENTRY});
    console.log(process.env.ORT_DISABLE_TELEMETRY);
    await load("turnsight-light");
    console.log(process.env.ORT_DISABLE_TELEMETRY);`;
  const env = { ...process.env, ORT_DISABLE_TELEMETRY: undefined };
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], { env });
  assert.equal(String(output), "undefined\n1\n");
});

test("a worker thread, which cannot turn telemetry off, loads only after its parent has", async () => {
  const script = `import(${ENTRY}).then(({ load }) => load("turnsight-light")).then((model) => model.close())`;
  await assert.rejects(once(new Worker(script, { eval: true, env: {} }), "exit"), /ORT_DISABLE_TELEMETRY/);
  assert.deepEqual(await once(new Worker(script, { eval: true }), "exit"), [0]);
});
