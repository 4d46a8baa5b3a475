import { Bundle, type Source } from "./bundle.js";
import { Conversation } from "./conversation.js";
import { InputError } from "./errors.js";
import { message } from "./events.js";
import { Forecaster } from "./forecaster.js";
import type { Band, Precision, Reply } from "./results.js";

/** A loaded bundle. `load` makes it, and any number of conversations may share it. */
export class Model {
  readonly name: string;
  /** The share of turns that were corrected in the bundle's training or calibration data. */
  readonly baseRate: number | null;
  /** The thresholds of the highest forecasts in that data, the narrowest band first. */
  readonly bands: readonly Band[];
  readonly #forecaster: Forecaster;

  private constructor(
    forecaster: Forecaster,
    readonly precision: Precision,
  ) {
    this.#forecaster = forecaster;
    this.name = forecaster.manifest.model;
    this.baseRate = forecaster.manifest.base_rate ?? null;
    this.bands = (forecaster.manifest.bands ?? []).toSorted((one, other) => one.top - other.top);
  }

  /** @internal */
  static async load(source: Source, precision?: Precision): Promise<Model> {
    const bundle = await Bundle.open(source, precision);
    return new Model(await Forecaster.load(bundle), bundle.precision);
  }

  /** Starts a live conversation. Its scores repeat `sessionId` and `agent`. */
  conversation({ sessionId, agent = "other" }: { sessionId?: string; agent?: string } = {}): Conversation {
    return new Conversation(this.#forecaster, { session_id: sessionId ?? null, agent });
  }

  /** Reads one message from a person: is it a correction of an agent's work, and of which kind? */
  async read(text: string): Promise<Reply> {
    if (typeof text !== "string") throw new InputError("`read` takes the text of a message, as a string");
    return this.#forecaster.inOrder(() =>
      this.#forecaster.read(message("user_turn", text.toWellFormed()).text),
    );
  }

  /** Finishes the calls that were already made, and then releases the graphs. */
  close(): Promise<void> {
    return this.#forecaster.close();
  }
}
