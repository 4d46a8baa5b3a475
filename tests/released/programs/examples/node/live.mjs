// Follows a conversation as it happens, and words its forecast as an app should.
//
//   node examples/node/live.mjs                        with `turnsight` on the PATH
//   node examples/node/live.mjs .venv/bin/turnsight    or with this command

import { Turnsight } from "./client.mjs";

const events = [
  { kind: "user_turn", text: "The CSV import still crashes on empty rows. Fix it." },
  { kind: "tool_call", tool: "Bash", args: { command: "pytest -q tests/test_import.py" } },
  { kind: "tool_result", status: "error", text: "1 failed, 12 passed" },
  { kind: "assistant", text: "It should work now. Try the import again." },
];

const turnsight = new Turnsight(process.argv.length > 2 ? { command: process.argv.slice(2) } : {});
try {
  const { protocol, model, evidence } = await turnsight.call("hello");
  if (protocol !== 1) throw new Error(`this app speaks protocol 1, and turnsight speaks ${protocol}`);

  const { conversation } = await turnsight.call("open");
  for (const event of events) await turnsight.call("push", { conversation, event });
  const row = await turnsight.call("score", { conversation });
  await turnsight.call("close", { conversation });

  console.log(`forecast ${row.p_correction.toFixed(2)}, base rate ${model.base_rate?.toFixed(2) ?? "unknown"}`);
  // Below every band, say nothing: a low forecast does not mean that the work is good.
  const band = model.bands.find(({ threshold }) => row.p_correction >= threshold);
  if (band) console.log(`worth a second look: in the top ${Math.round(band.top * 100)}% of turns`);
  for (const { code } of row.evidence) console.log(`- ${evidence[code]}`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await turnsight.stop();
}
