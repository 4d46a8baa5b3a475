// Compares this package with the results that tests/reference/live.py stores. It runs in Node and in a browser.

import { Language, proseTokens } from "../dist/forecaster.js";
import { createTokenizer } from "../dist/tokenizer.js";

/** The same stages as `token_ids` in live.py. `readText` gives one of the bundle's files. */
export async function tokenIds(readText, texts) {
  const { language } = JSON.parse(await readText("hindsight.json"));
  const cleaned = texts.map((text) => text.toWellFormed());
  const found = { "tokenizer.json": cleaned.map(createTokenizer(await readText("tokenizer.json"))) };
  if (language) {
    const tokenize = createTokenizer(await readText("text_tokenizer.json"));
    found["text_tokenizer.json"] = cleaned.map(tokenize);
    found.prose = cleaned.map((text) => proseTokens(text, tokenize, ...language.message_tokens));
  }
  return found;
}

/** The same calls as `results` in live.py. */
export async function results(model, { texts, conversations }) {
  const found = { readings: await Promise.all(texts.map((text) => model.read(text))), conversations: {} };
  for (const [name, items] of Object.entries(conversations)) {
    const live = model.conversation({ sessionId: name });
    found.conversations[name] = [];
    for (const item of items) {
      found.conversations[name].push({ reply: await live.push(item), score: await live.score() });
    }
  }
  await model.close();
  return found;
}

/** Loads a model whose transformer gives the stored logits, so that all the rest can be compared closely. */
export async function withStoredTransformer(load, stored) {
  const original = Language.load;
  const logits = (name) => async (text) => Float32Array.from(stored[name][text]);
  Language.load = async (_bundle, spec) => ({ spec, message: logits("message"), answer: logits("answer") });
  try {
    return await load();
  } finally {
    Language.load = original;
  }
}

/** How far the probabilities lie from the stored ones, and the path of every other value that differs. */
export function compare(stored, found) {
  const [gaps, unequal] = [[], []];
  (function walk(one, other, path) {
    if (Number.isFinite(one) && Number.isFinite(other) && /\.(p_|kinds\.)/.test(path)) {
      gaps.push({ path, gap: Math.abs(one - other) });
    } else if (one && other && typeof one === "object") {
      for (const key in { ...one, ...other }) walk(one[key], other[key], `${path}.${key}`);
    } else if (one !== other) {
      unequal.push(path);
    }
  })(stored, found, "");
  const { path, gap } = gaps.reduce((worst, next) => (next.gap > worst.gap ? next : worst));
  return { largest: gap, path, mean: gaps.reduce((sum, { gap }) => sum + gap, 0) / gaps.length, unequal };
}
