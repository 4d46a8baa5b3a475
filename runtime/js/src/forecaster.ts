// Puts a bundle's graphs together: a boundary gives a forecast, and a message gives a reading.

import type { Bundle, Calibration, Feeds, Graph, LanguageSpec, Manifest, Platt } from "./bundle.js";
import { InputError } from "./errors.js";
import { type Event, hasWords, isCommand, MAX_TEXT, type UserTurn } from "./events.js";
import { FEATURES, features, render } from "./rendering.js";
import type { Reply } from "./results.js";
import { head, length, tail } from "./text.js";
import type { Tokenize } from "./tokenizer.js";

/** All that a forecast sees of its own turn. */
export interface Boundary {
  window: Event[];
  /** The index in the conversation of the window's first event. */
  start: number;
  task: UserTurn;
  request: UserTurn;
  /** The agent's last message in this turn, or an empty text. */
  answer: string;
}

const RECENT_REPLIES = 3;
// The means start from this many typical replies, so that the first real one does not decide them.
const [PRIOR_REPLIES, PRIOR_READING, PRIOR_SIZE] = [3, 0.16, 0.43];

/** Sums up a conversation's replies so far, in constant memory. */
export class EarlierReplies {
  /** The newest comes first. */
  recent: { text: string; reading: number }[] = [];
  #count = PRIOR_REPLIES;
  #readings = PRIOR_REPLIES * PRIOR_READING;
  #sizes = PRIOR_REPLIES * PRIOR_SIZE;

  add(text: string, logit: number): void {
    this.recent = [{ text, reading: sigmoid(logit) }, ...this.recent].slice(0, RECENT_REPLIES);
    this.#count += 1;
    this.#readings += sigmoid(logit);
    this.#sizes += size(text);
  }

  /** The first part of the input `context`. */
  features(): number[] {
    const readings = this.recent.length ? this.recent.map(({ reading }) => reading) : [PRIOR_READING];
    const mean = readings.reduce((sum, reading) => sum + reading) / readings.length;
    const any = Number(this.recent.length > 0);
    return [any, readings[0], mean, this.#readings / this.#count, this.#sizes / this.#count];
  }
}

export class Forecaster {
  readonly manifest: Manifest;
  #queue: Promise<unknown> = Promise.resolve();
  #closed = false;

  private constructor(
    private readonly bundle: Bundle,
    private readonly tokenize: Tokenize,
    private readonly graphs: Record<"encoder" | "reply" | "level2", Graph>,
    private readonly language?: Language,
  ) {
    this.manifest = bundle.manifest;
  }

  static async load(bundle: Bundle): Promise<Forecaster> {
    try {
      const encoder = await bundle.graph("encoder");
      const graphs = { encoder, reply: await bundle.graph("reply"), level2: await bundle.graph("level2") };
      const language = bundle.manifest.language && (await Language.load(bundle, bundle.manifest.language));
      return new Forecaster(bundle, await bundle.tokenizer("tokenizer.json"), graphs, language);
    } catch (error) {
      await bundle.close();
      throw error;
    }
  }

  /** Does all work in the order of the calls, so that a caller need not wait for one before the next. */
  inOrder<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closed) throw new InputError("this model is closed");
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#queue.then(() => this.bundle.close());
  }

  async forecast(at: Boundary, earlier: EarlierReplies) {
    const { d_vec: width, window, unknown_source: source, groups, platt } = this.manifest;
    const [vec, feat] = [new Float32Array(window * width), new Float32Array(window * FEATURES)];
    for (const [index, event] of at.window.entries()) {
      vec.set(await this.#vector(event), index * width);
      feat.set(features(event, at.start + index), index * FEATURES);
    }
    const asks = /[?\uff1f]/.test(tail(at.answer, 200));
    const feeds: Feeds = {
      vec: ["float32", vec, [1, window, width]],
      feat: ["float32", feat, [1, window, FEATURES]],
      lengths: ["int64", [at.window.length], [1]],
      src: ["int64", [source], [1]],
      task: row(await this.#vector(at.task)),
      req: row(await this.#vector(at.request)),
      context: row([...earlier.features(), size(at.request.text), size(at.answer), Number(asks)]),
    };
    if (!this.language) {
      const { corr, grp } = await this.graphs.level2(feeds, "corr", "grp");
      return { ...this.#heads(platt, [...corr, ...grp]), ending: null, request_type: null, p_standing: null };
    }
    const request = await this.language.message(at.request.text);
    const readings = Array<number>(RECENT_REPLIES).fill(PRIOR_READING);
    for (const [index, { text }] of earlier.recent.entries()) {
      readings[index] = sigmoid((await this.language.message(text))[0]);
    }
    feeds.message = row(request);
    feeds.answer = row(await this.language.answer(at.answer));
    feeds.earlier = row(readings);
    const logits = await this.graphs.level2(feeds, "corr", "grp", "ending", "request_type");
    return {
      ...this.#heads(platt, [...logits.corr, ...logits.grp]),
      ending: likeliest(this.language.spec.endings, logits.ending),
      request_type: likeliest(this.language.spec.request_types, logits.request_type),
      p_standing: probability(this.language.spec.standing, request[1 + groups.length]),
    };
  }

  /** A reading depends on the message's text alone. */
  async read(text: string): Promise<Reply> {
    if (!hasWords(text)) return { p_correction: null, kinds: null, command: false };
    let logits = await this.lightLogits(text);
    if (this.language) {
      const [better, share] = [await this.language.message(text), this.language.spec.reading_share];
      logits = logits.map((light, index) => light + share * (better[index] - light));
    }
    return { ...this.#heads(this.manifest.reply.platt, logits), command: isCommand(text) };
  }

  /** The light reader's logit for a correction, and then for each kind. */
  readonly lightLogits = remembered(256, async (text) => {
    const rendered = render({ kind: "user_turn", text }, this.manifest.reply.max_chars);
    const { corr, grp } = await this.graphs.reply(this.#tokens(rendered), "corr", "grp");
    return [...corr, ...grp];
  });

  readonly #encode = remembered(2048, (text) => this.graphs.encoder(this.#tokens(text), "embedding"));

  async #vector(event: Event): Promise<Float32Array> {
    return (await this.#encode(render(event, this.manifest.max_chars))).embedding;
  }

  #tokens(text: string): Feeds {
    const ids = this.tokenize(text).slice(0, this.manifest.max_len);
    const shape = [1, ids.length];
    return { input_ids: ["int64", ids, shape], attention_mask: ["int64", ids.map(() => 1), shape] };
  }

  /** A kind that has no calibration was not validated, and is never reported. */
  #heads(calibration: Calibration, [correction, ...logits]: number[]) {
    const kinds: Record<string, number> = {};
    for (const [index, kind] of this.manifest.groups.entries()) {
      const platt = calibration[`grp_${kind}`];
      if (platt) kinds[kind] = probability(platt, logits[index]);
    }
    return { p_correction: probability(calibration.corr!, correction), kinds };
  }
}

/** Format 3's transformer, which reads the person's messages and the agent's last one. */
export class Language {
  private constructor(
    readonly spec: LanguageSpec,
    private readonly tokenize: Tokenize,
    private readonly lowerLayers: Graph,
    private readonly upperLayers: Graph,
  ) {}

  static async load(bundle: Bundle, spec: LanguageSpec): Promise<Language> {
    const tokenize = await bundle.tokenizer("text_tokenizer.json");
    return new Language(spec, tokenize, await bundle.graph("text"), await bundle.graph("message"));
  }

  // A message is first a reply, then a request, and then an earlier reply.
  readonly message = remembered(512, async (text) => {
    const ids = proseTokens(text, this.tokenize, ...this.spec.message_tokens);
    const { states } = await this.lowerLayers({ input_ids: ["int64", ids, [ids.length]] }, "states");
    const shape = [ids.length, states.length / ids.length];
    return (await this.upperLayers({ states: ["float32", states, shape] }, "message")).message;
  });

  readonly answer = remembered(512, async (text) => {
    const ids = proseTokens(text, this.tokenize, ...this.spec.answer_tokens);
    return (await this.lowerLayers({ input_ids: ["int64", ids, [ids.length]] }, "answer")).answer;
  });
}

/** The first and the last tokens of a text without its markup. The closing token marks what is left out. */
export function proseTokens(text: string, tokenize: Tokenize, first: number, last: number): number[] {
  if (length(text) > 10 * (first + last)) text = `${head(text, 10 * first)} ${tail(text, 10 * last)}`;
  const prose = text
    .replace(/\]\([!-(*-~]*\)|[*`]+/g, "") // a Markdown link's target, emphasis and code marks
    .replace(/https?:\/\/[!-~]+/g, "URL")
    .replace(/[#|\u2500-\u259f]+|[-=_~]{3,}/g, " ") // headings, tables and rules
    .replace(/[!-~]{16,}([!-~]{16})/g, "$1"); // of a long path or a hash, only the end stays
  const ids = tokenize(prose);
  return ids.length <= first + last ? ids : [...ids.slice(0, first - 1), ids.at(-1)!, ...ids.slice(-last)];
}

/** Remembers the results for the `limit` texts that were used last. */
function remembered<T>(limit: number, compute: (text: string) => Promise<T>): typeof compute {
  const results = new Map<string, T>();
  return async (text) => {
    const result = results.get(text) ?? (await compute(text));
    results.delete(text);
    results.set(text, result);
    if (results.size > limit) results.delete(results.keys().next().value!);
    return result;
  };
}

function row(values: ArrayLike<number>): Feeds[string] {
  return ["float32", values, [1, values.length]];
}

function size(text: string): number {
  return Math.log1p(Math.min(length(text), MAX_TEXT)) / 10;
}

function sigmoid(logit: number): number {
  return 1 / (1 + Math.exp(-logit));
}

function probability([a, b]: Platt, logit: number): number {
  return Number(sigmoid(a * logit + b).toFixed(7));
}

function likeliest(names: string[], logits: Float32Array): string {
  return names[logits.indexOf(Math.max(...logits))];
}
