// The package's options and results. A result has the field names of the Python runtime's JSON rows.

export type Precision = "fp32" | "int8";

/** Gives the bytes of one of a bundle's files, such as "hindsight.json". */
export type ReadFile = (name: string) => Promise<Uint8Array>;

/** The turns with the highest forecasts, in the data that the bundle was calibrated on. */
export interface Band {
  /** The share of all turns whose forecast reaches the threshold. */
  readonly top: number;
  readonly threshold: number;
  /** The share of the turns in the band that were corrected. */
  readonly precision: number | null;
}

/** The reading of a person's message. Its probabilities are null if it has no words. */
export interface Reply {
  readonly p_correction: number | null;
  readonly kinds: Readonly<Record<string, number>> | null;
  /** True if it is only a slash command. */
  readonly command: boolean;
}

/** The forecast at the end of an agent's turn. */
export interface Score {
  readonly session_id: string | null;
  readonly agent: string;
  readonly model: string;
  readonly turn: number;
  /** The `time` of the turn's last event, if it had one. */
  readonly time: string | null;
  /** The probability that the person's reply will be a correction. Show the base rate beside it. */
  readonly p_correction: number;
  /** For each validated kind, the chance of a correction of that kind. They need not sum to anything. */
  readonly kinds: Readonly<Record<string, number>>;
  readonly interrupted: boolean;
  /** True if the agent spoke first, so that the model saw an empty prompt. */
  readonly prompt_missing: boolean;
  /** How many events followed the request. */
  readonly events: number;
  /** How the turn ended. Like the next two, it is null if the bundle has no transformer. */
  readonly ending: string | null;
  readonly request_type: string | null;
  /** The probability that the request states a standing instruction. */
  readonly p_standing: number | null;
  /** The reading of each message that the person typed during this turn. */
  readonly interjections: readonly { readonly p_correction: number | null }[];
}
