// Scores the conversation on the page after each key. Add `?model=turnsight-light` to use another bundle.

import { env } from "onnxruntime-web/wasm";
import { load } from "turnsight/web";

const OPENING = [
  "The login test fails about one time in five. Please fix it.",
  "I added a retry around the test, so it should pass now.",
  "No, that only hides the problem. Find the race.",
  "The session was read before it was saved. I fixed the order and removed the retry. All 48 tests pass.",
];
const list = document.querySelector("ol");
const status = document.querySelector("[role=status]");
const percent = (share) => `${Math.round(share * 100)}%`;

function addMessage(text = "") {
  const item = document.querySelector("template").content.firstElementChild.cloneNode(true);
  item.dataset.role = list.children.length % 2 ? "assistant" : "user";
  item.querySelector("span").textContent = item.dataset.role === "user" ? "Person" : "Agent";
  item.querySelector("textarea").value = text;
  return list.appendChild(item);
}

function describeForecast({ p_correction }, model) {
  const band = model.bands.find(({ threshold }) => p_correction >= threshold);
  const note = band ? ` This turn is in the top ${percent(band.top)}, and is worth a second look.` : "";
  return `Forecast: ${percent(p_correction)}\nThe base rate is ${percent(model.baseRate)}.${note}`;
}

function describeReading({ p_correction, kinds }) {
  if (p_correction === null) return "";
  const [[kind]] = Object.entries(kinds).sort(([, one], [, other]) => other - one);
  const note =
    p_correction >= 0.5 ? `It reads as a correction. The likeliest kind is ${kind.replace("_", " ")}.` : "";
  return `Reading: ${percent(p_correction)}\n${note}`;
}

/** A push cannot be taken back, so each edit gets a new conversation. The model remembers unchanged texts. */
async function scoreAll(model) {
  const conversation = model.conversation();
  for (const item of list.children) {
    const [role, content] = [item.dataset.role, item.querySelector("textarea").value];
    const reading = await conversation.push({ role, content });
    const forecast = role === "assistant" && content.trim() && (await conversation.score());
    item.querySelector("output").value = reading
      ? describeReading(reading)
      : forecast
        ? describeForecast(forecast, model)
        : "";
  }
}

OPENING.forEach((text) => addMessage(text));
document.querySelector("button").onclick = () => addMessage().querySelector("textarea").focus();
try {
  env.wasm.proxy = true; // the graphs then run in a worker, and typing stays smooth
  const name = new URLSearchParams(location.search).get("model") ?? "turnsight-base";
  const model = await load(`../models/${encodeURIComponent(name)}`);
  status.textContent = `The model is ${model.name}, in ${model.precision}.`;
  // Keys that arrive while the model works are all covered by the next pass.
  for (;;) {
    const edited = new Promise((resolve) => list.addEventListener("input", resolve, { once: true }));
    await scoreAll(model);
    await edited;
  }
} catch (error) {
  status.textContent = `The model failed: ${error.message}`;
}
