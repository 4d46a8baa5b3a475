// What both entry points export, besides their own `load`.

export type { Conversation } from "./conversation.js";
export { BundleError, InputError, TurnsightError } from "./errors.js";
export type { CanonicalEvent } from "./events.js";
export type { ChatMessage } from "./messages.js";
export type { Model } from "./model.js";
export type * from "./results.js";
