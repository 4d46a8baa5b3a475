// Hugging Face's JavaScript tokenizer, adjusted where it differs from the Rust one that the models were
// trained with. The adjustments use its public fields, so package.json pins its version.

import { ByteLevelPreTokenizer, Tokenizer, Unigram } from "@huggingface/tokenizers";

import { length } from "./text.js";

export type Tokenize = (text: string) => number[];

export function createTokenizer(json: string): Tokenize {
  const description = JSON.parse(json);
  const steps: { type: string; precompiled_charsmap: string }[] =
    description.normalizer?.normalizers ?? [description.normalizer].filter(Boolean);
  // The library uses NFKC in place of a `Precompiled` table, so we apply that table ourselves.
  const table = steps[0]?.type === "Precompiled" && characterMap(steps[0].precompiled_charsmap);
  const tokenizer = new Tokenizer(table ? { ...description, normalizer: null } : description, {});
  const { model, pre_tokenizer: splitter } = tokenizer;

  // JavaScript's `\s` lacks U+0085 and includes U+FEFF.
  if (splitter instanceof ByteLevelPreTokenizer) {
    const source = splitter.pattern.source.replaceAll("\\s", "\\p{White_Space}");
    splitter.pattern = new RegExp(source.replaceAll("\\S", "\\P{White_Space}"), "gu");
  }
  if (model instanceof Unigram) model.tokenize = (word) => bestPieces(word, model, description.model.vocab);
  // Rust changes the case of each letter alone, so it never writes a final sigma.
  const lowers = steps.some((step) => step.type === "Lowercase");
  return (text) => {
    if (table) text = table(text).replaceAll("\x85", " ");
    return tokenizer.encode(lowers ? text.replaceAll("Σ", "σ") : text).ids;
  };
}

/** The library's own search breaks ties in another way, as in "1111111", and never picks the piece "<unk>". */
function bestPieces(word: string, model: Unigram, vocabulary: [piece: string, score: number][]): string[] {
  const chars = [...word];
  const best = [{ score: 0, start: 0 }]; // for each position, the best split of what precedes it
  const offer = (start: number, end: number, score: number) => {
    score += best[start].score;
    if (!best[end] || score > best[end].score) best[end] = { score, start };
  };
  for (const [start, char] of chars.entries()) {
    for (const piece of model.trie.common_prefix_search(chars, start)) {
      offer(start, start + length(piece), vocabulary[model.tokens_to_ids.get(piece)!][1]);
    }
    if (!model.tokens_to_ids.has(char)) offer(start, start + 1, model.unk_score);
  }
  const pieces = [];
  for (let end = chars.length; end > 0; end = best[end].start)
    pieces.push(chars.slice(best[end].start, end).join(""));
  return pieces.reverse();
}

/** SentencePiece's table: a size, a double-array trie of that size, and replacements that end in NUL. */
function characterMap(base64: string): (text: string) => string {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const trie = new Uint32Array(bytes.buffer, 4, new Uint32Array(bytes.buffer, 0, 1)[0] / 4);
  const replacements = bytes.subarray(4 + trie.byteLength);
  const [encoder, decoder, graphemes] = [new TextEncoder(), new TextDecoder(), new Intl.Segmenter("en")];
  const children = (node: number) => node ^ ((trie[node] >>> 10) << (trie[node] & 0x200 ? 8 : 0));

  /** The replacement for the shortest key that `part` starts with. Only a part under six bytes has one. */
  function lookUp(part: string): string | undefined {
    const key = encoder.encode(part);
    let node = 0;
    for (const byte of key.length < 6 ? key : []) {
      node = children(node) ^ byte;
      if (byte === 0 || (trie[node] & 0x800000ff) !== byte) return undefined;
      if (trie[node] & 0x100) {
        const start = trie[children(node)] & 0x7fffffff;
        return decoder.decode(replacements.subarray(start, replacements.indexOf(0, start)));
      }
    }
    return undefined;
  }

  const byCharacter = (part: string) => [...part].map((char) => lookUp(char) ?? char).join("");
  return (text) =>
    Array.from(graphemes.segment(text), ({ segment }) => lookUp(segment) ?? byCharacter(segment)).join("");
}
