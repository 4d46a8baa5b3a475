// Follows a conversation as it happens, and shows its forecast and the reading of the reply.
//
//   node examples/node/live.mjs                        with `turnsight` on the PATH
//   node examples/node/live.mjs .venv/bin/turnsight    or with this command

import { Turnsight } from "./client.mjs";

// These are OpenAI's chat messages. Anthropic's messages and turnsight's own events work too.
const command = JSON.stringify({ command: "pytest -q tests/test_import.py" });
const messages = [
  { role: "user", content: "The CSV import still crashes on empty rows. Fix it." },
  { role: "assistant", tool_calls: [{ id: "1", function: { name: "bash", arguments: command } }] },
  { role: "tool", tool_call_id: "1", content: "1 failed, 12 passed" },
  { role: "assistant", content: "It should work now. Try the import again." },
];
const reply = { role: "user", content: "No, it still crashes." };

const turnsight = new Turnsight(process.argv.length > 2 ? { command: process.argv.slice(2) } : {});
try {
  const { protocol, model, evidence } = await turnsight.call("hello");
  if (protocol !== 1) throw new Error(`this app speaks protocol 1, and turnsight speaks ${protocol}`);

  const { conversation } = await turnsight.call("open");
  for (const event of messages) await turnsight.call("push", { conversation, event });
  const row = await turnsight.call("score", { conversation });
  console.log(`forecast ${row.p_correction.toFixed(2)}, base rate ${model.base_rate?.toFixed(2) ?? "unknown"}`);
  // Below every band, say nothing: a low forecast does not mean that the work is good.
  const band = model.bands.find(({ threshold }) => row.p_correction >= threshold);
  if (band) console.log(`worth a second look: in the top ${Math.round(band.top * 100)}% of turns`);
  for (const { code } of row.evidence) console.log(`- ${evidence[code]}`);

  // Pushing the person's reply returns its reading, which is much more accurate than the forecast.
  const reading = await turnsight.call("push", { conversation, event: reply });
  console.log(`chance that the reply is a correction: ${reading.p_correction.toFixed(2)}`);
  await turnsight.call("close", { conversation });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await turnsight.stop();
}
