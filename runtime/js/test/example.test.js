import assert from "node:assert/strict";
import { test } from "node:test";

import { load } from "../dist/node.js";
import { openChromium } from "./chromium.js";

test("the example page scores what is typed, and requests only its own files", async (t) => {
  const { browser, origin, close } = await openChromium();
  t.after(close);
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const [requests, errors] = [[], []];
  page.context().on("request", (request) => requests.push(request.url()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.goto(`${origin}/example/?model=turnsight-light`);
  await page
    .locator("li:nth-child(4) output", { hasText: /Forecast: \d+%\s+The base rate is \d+%/ })
    .waitFor();
  const loaded = requests.length;

  const reply = "No, <b>this</b> is wrong, it still fails.";
  const { p_correction } = await (await load("turnsight-light")).read(reply);
  await page.getByRole("button").click();
  await page.keyboard.type(reply);
  await page
    .locator("li:nth-child(5) output", { hasText: `Reading: ${Math.round(100 * p_correction)}%` })
    .waitFor();

  assert.ok(requests.includes(`${origin}/models/turnsight-light/level2.onnx`));
  assert.deepEqual(
    requests.filter((url) => !url.startsWith(`${origin}/`)),
    [],
  );
  assert.equal(requests.length, loaded, "typing makes no request");
  assert.deepEqual(errors, []);

  await page.goto(`${origin}/example/?model=missing`);
  await page.getByText("missing/hindsight.json: the server answered with status 404").waitFor();
});
