// Measures start-up and the latency of a live turn, in Node and in Chromium: `npm run benchmark`.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

import { openChromium } from "../test/chromium.js";

const [STARTS, TURNS] = [5, 100];
const here = (path) => new URL(`../${path}`, import.meta.url);
// Made-up messages that never repeat, so that nothing comes from the model's memory.
const texts = readFileSync(here("../../export/data/made-test.jsonl"), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line).text);

/** This runs in a new process or a new page. A turn is a reply and its reading, ten events, and a forecast. */
async function measure({ entry, bundle, texts, turns }) {
  const start = performance.now();
  const conversation = (await (await import(entry)).load(bundle)).conversation();
  const times = [];
  let last = start;
  for (let turn = 0; turn <= turns; turn++) {
    const [reply, ...others] = texts.slice(8 * turn, 8 * turn + 8);
    await conversation.push({ role: "user", content: reply });
    await conversation.push({ kind: "thinking", text: others.slice(0, 3).join(" ") });
    for (const text of others.slice(3)) {
      await conversation.push({ kind: "tool_call", tool: "Grep", args: { pattern: text.slice(0, 60) } });
      await conversation.push({ kind: "tool_result", text: `${text}\n`.repeat(8) });
    }
    await conversation.push({ role: "assistant", content: others.join(" ") });
    await conversation.score();
    times.push(performance.now() - last);
    last = performance.now();
  }
  return times;
}

const chromium = await openChromium();
const RUNTIMES = {
  Node(name, turns) {
    const input = JSON.stringify({ entry: here("dist/node.js"), bundle: name, texts, turns });
    const script = `(${measure})(JSON.parse(fs.readFileSync(0))).then((times) => console.log(JSON.stringify(times)))`;
    return JSON.parse(execFileSync(process.execPath, ["-e", script], { input }));
  },
  async Chromium(name, turns) {
    const page = await chromium.emptyPage();
    const times = await page.evaluate(measure, {
      entry: "turnsight/web",
      bundle: `/models/${name}`,
      texts,
      turns,
    });
    await page.close();
    return times;
  },
};
const quantile = (times, share) =>
  times.toSorted((a, b) => a - b)[Math.floor(share * times.length)].toFixed(0);

console.log("| bundle | runtime | start-up, ms | a turn, median ms | 95th percentile |");
console.log("| --- | --- | --: | --: | --: |");
for (const name of readdirSync(here("models"))) {
  for (const [where, run] of Object.entries(RUNTIMES)) {
    const [first, ...turns] = await run(name, TURNS);
    const starts = [first];
    while (starts.length < STARTS) starts.push((await run(name, 0))[0]);
    console.log(
      `| ${name} | ${where} | ${quantile(starts, 0.5)} | ${quantile(turns, 0.5)} | ${quantile(turns, 0.95)} |`,
    );
  }
}
await chromium.close();
