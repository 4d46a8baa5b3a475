/** The base of every error that turnsight throws on purpose. */
export class TurnsightError extends Error {}

/** A bundle is missing, damaged, or in a format that this package does not read. */
export class BundleError extends TurnsightError {
  override name = "BundleError";
}

/** An argument, an event or a message is not what the call needs. */
export class InputError extends TurnsightError {
  override name = "InputError";
}

/** Another library's error, cut to fit in one of ours. */
export function firstLine(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).trim().split("\n")[0];
}
