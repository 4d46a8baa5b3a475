// Follows a conversation event by event, and keeps only what its next forecast needs.

import { firstLine, InputError } from "./errors.js";
import { type CanonicalEvent, type Event, hasWords, type Interjection, readEvent } from "./events.js";
import type { UserTurn } from "./events.js";
import { EarlierReplies, type Forecaster } from "./forecaster.js";
import { type ChatMessage, Messages } from "./messages.js";
import type { Reply, Score } from "./results.js";
import { isObject, type Json, wellFormed } from "./text.js";

const MAX_INTERJECTIONS = 1000; // in one turn; this keeps the memory bounded

/** One live conversation. `Model.conversation` makes it. Calls take effect in the order they are made. */
export class Conversation {
  readonly #forecaster: Forecaster;
  readonly #labels: Pick<Score, "session_id" | "agent">;
  readonly #messages = new Messages();
  readonly #earlier = new EarlierReplies();
  readonly #window: Event[] = [];
  #count = 0;
  #turn = 1;
  #task?: UserTurn;
  #request?: UserTurn;
  #requestIndex = 0;
  #answer = "";
  #agentActed = false;
  #interrupted = false;
  #interjections: string[] = [];

  /** @internal */
  constructor(forecaster: Forecaster, labels: Pick<Score, "session_id" | "agent">) {
    this.#forecaster = forecaster;
    this.#labels = labels;
  }

  /** Adds an event, or an OpenAI or Anthropic message. If it is the person's reply, this gives its reading. */
  async push(event: CanonicalEvent | ChatMessage): Promise<Reply | null> {
    return this.#addAll([checked(event)]);
  }

  /** Adds all of them, or none if one is refused. This gives the reading of the last reply among them. */
  async pushAll(events: readonly (CanonicalEvent | ChatMessage)[]): Promise<Reply | null> {
    if (!Array.isArray(events)) throw new InputError("`pushAll` takes an array of events or messages");
    const records = Array.from(events, (event, index) => {
      try {
        return checked(event);
      } catch (error) {
        throw new InputError(`event ${index + 1}: ${firstLine(error)}`);
      }
    });
    return this.#addAll(records);
  }

  /** The forecast if the agent stopped now. It is null until the agent has acted on the latest request. */
  async score(): Promise<Score | null> {
    if (!(this.#agentActed && this.#task && this.#request)) return null;
    // All of this is copied now, so that a reply which is pushed meanwhile cannot reach the forecast.
    const [window, said] = [[...this.#window], [...this.#interjections]];
    const start = this.#count - window.length;
    const at = { window, start, task: this.#task, request: this.#request, answer: this.#answer };
    const facts = {
      ...this.#labels,
      model: this.#forecaster.manifest.model,
      turn: this.#turn,
      time: window.at(-1)?.time ?? null,
      interrupted: this.#interrupted,
      prompt_missing: this.#request.missing ?? false,
      events: this.#count - this.#requestIndex - 1,
    };
    return this.#forecaster.inOrder(async () => {
      const interjections = [];
      for (const text of said) {
        interjections.push({ p_correction: (await this.#forecaster.read(text)).p_correction });
      }
      return { ...facts, ...(await this.#forecaster.forecast(at, this.#earlier)), interjections };
    });
  }

  #addAll(records: Json[]): Promise<Reply | null> {
    const replies: UserTurn[] = [];
    for (const record of records) {
      for (const event of eventsOf(record, this.#messages)) {
        // A list of messages may open with the agent's greeting.
        const needsPrompt =
          !this.#task && isMessage(record) && !["user_turn", "harness"].includes(event.kind);
        if (needsPrompt) this.#add({ kind: "user_turn", text: "", missing: true });
        if (event.kind === "user_turn" && this.#agentActed) replies.push(event);
        this.#add(event);
      }
    }
    return this.#forecaster.inOrder(async () => {
      for (const { text, missing } of replies) {
        if (missing || hasWords(text)) this.#earlier.add(text, (await this.#forecaster.lightLogits(text))[0]);
      }
      return replies.length ? this.#forecaster.read(replies.at(-1)!.text) : null;
    });
  }

  #add(event: Event | Interjection): void {
    if (event.kind === "user_turn") {
      if (this.#agentActed) [this.#turn, this.#interjections] = [this.#turn + 1, []];
      this.#task ??= event;
      [this.#request, this.#requestIndex, this.#answer] = [event, this.#count, ""];
      this.#agentActed = this.#interrupted = false;
    } else if (!this.#task) {
      return;
    } else if (event.kind === "interjection") {
      if (this.#interjections.push(event.text) > MAX_INTERJECTIONS) this.#interjections.shift();
      return;
    } else if (event.kind === "harness") {
      this.#interrupted ||= event.event === "interrupt";
    } else {
      [this.#agentActed, this.#interrupted] = [true, false];
      if (event.kind === "assistant") this.#answer = event.text;
    }
    if (this.#window.push(event) > this.#forecaster.manifest.window) this.#window.shift();
    this.#count += 1;
  }
}

/** A copy of `given` as plain JSON, which is what the Python runtime would get. It throws if it is refused. */
function checked(given: unknown): Json {
  let record: unknown;
  try {
    record = JSON.parse(JSON.stringify(given) ?? "null", wellFormed);
  } catch (error) {
    throw new InputError(`an event must be JSON: ${firstLine(error)}`);
  }
  if (Array.isArray(record)) throw new InputError("an event must be an object; give an array to `pushAll`");
  if (!isObject(record)) throw new InputError("an event must be an object with a `kind` or a `role`");
  eventsOf(record, new Messages()); // reading a message changes the open calls, so a spare reader checks it
  return record;
}

function eventsOf(record: Json, messages: Messages): (Event | Interjection)[] {
  return isMessage(record) ? messages.read(record) : readEvent(record);
}

/** The items of OpenAI's Responses API have a `type` in place of a `role`. */
function isMessage(record: Json): boolean {
  return !("kind" in record) && ("role" in record || "type" in record);
}
