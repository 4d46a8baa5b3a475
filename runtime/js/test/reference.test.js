// Each shipped bundle gives the Python runtime's stored results, in Node and in Chromium.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { gunzipSync } from "node:zlib";

import { InputError, load } from "../dist/node.js";
import { openChromium } from "./chromium.js";
import { compare, results, tokenIds, withStoredTransformer } from "./reference.js";

const MODELS = new URL("../models/", import.meta.url);

let chromium, page;
before(async () => {
  chromium = await openChromium();
  page = await chromium.emptyPage();
});
after(() => chromium?.close());

const RUNTIMES = {
  Node: {
    tokenIds: (name, texts) =>
      tokenIds((file) => readFileSync(new URL(`${name}/${file}`, MODELS), "utf8"), texts),
    async results(name, precision, cases, stored) {
      const open = () => load(name, { precision });
      return results(await (stored ? withStoredTransformer(open, stored) : open()), cases);
    },
  },
  Chromium: {
    tokenIds: (...args) =>
      page.evaluate(async ([name, texts]) => {
        const { tokenIds } = await import("/test/reference.js");
        return tokenIds(async (file) => (await fetch(`/models/${name}/${file}`)).text(), texts);
      }, args),
    // The cases travel as JSON text, which keeps a key such as "__proto__".
    results: (...args) =>
      page.evaluate(async (json) => {
        const [name, precision, cases, stored] = JSON.parse(json);
        const { results, withStoredTransformer } = await import("/test/reference.js");
        const open = async () => (await import("turnsight/web")).load(`/models/${name}`, { precision });
        return results(await (stored ? withStoredTransformer(open, stored) : open()), cases);
      }, JSON.stringify(args)),
  },
};

for (const name of readdirSync(MODELS)) {
  const file = new URL(`../../../tests/reference/live-${name}.json.gz`, import.meta.url);
  const reference = JSON.parse(gunzipSync(readFileSync(file)));
  const cases = { texts: reference.texts, conversations: reference.conversations };

  test(`${name} refuses what Python refuses`, async () => {
    const model = await load(name);
    for (const item of reference.refused) {
      await assert.rejects(model.conversation().push(item), InputError, JSON.stringify(item));
    }
    await model.close();
  });

  for (const [where, runtime] of Object.entries(RUNTIMES)) {
    test(`${name} gives exactly the stored token ids in ${where}`, async () => {
      assert.deepEqual(await runtime.tokenIds(name, reference.texts), reference.token_ids);
    });

    for (const [precision, { results: stored, transformer }] of Object.entries(reference.precisions)) {
      const part = transformer ? ", given the stored logits of its transformer" : "";
      test(`${name} ${precision} gives the stored results in ${where}${part}`, async (t) => {
        const { largest, path, unequal } = compare(
          stored,
          await runtime.results(name, precision, cases, transformer),
        );
        t.diagnostic(`the largest difference is ${largest.toExponential(1)}`);
        assert.deepEqual(unequal, []);
        assert.ok(largest <= reference.tolerance, `${path} differs by ${largest}`);
      });

      if (!transformer) continue;
      test(`${name} ${precision} stays near the stored results in ${where}, with its own transformer`, async (t) => {
        const { largest, path, mean } = compare(stored, await runtime.results(name, precision, cases));
        t.diagnostic(
          `the largest difference is ${largest.toExponential(1)}, and the mean ${mean.toExponential(1)}`,
        );
        assert.ok(largest <= reference.int8_transformer_tolerance.largest, `${path} differs by ${largest}`);
        assert.ok(mean <= reference.int8_transformer_tolerance.mean, `the mean difference is ${mean}`);
      });
    }
  }
}
