// A job is one message. Its tag is in everything that follows from it, which is how the checker traces it.

import { words } from "../support/index.ts";

export const KINDS = [
  "talk",
  "lookup",
  "deploy",
  "approve",
  "deny",
  "script",
  "delegate",
  "order",
  "panic",
] as const;
export type Kind = (typeof KINDS)[number];

export interface Job {
  /** Such as "c7j2". */
  tag: string;
  kind: Kind;
}

/** A few of these fill the model's window. */
const FILLER = "lorem ipsum ".repeat(250);

export const messageOf = ({ tag, kind }: Job) => `job ${tag} ${kind} ${FILLER}`;
export const deltasOf = (tag: string) => [`Answer ${tag} `, ...words(8), "end"];
export const answerOf = (tag: string) => deltasOf(tag).join("");
export const tagsIn = (text: string): string[] => text.match(/\bc\d+j\d+s?\b/g) ?? [];

export function jobIn(text: string): Job | undefined {
  const [, tag, kind] = /\bjob (\w+) (\w+)/.exec(text) ?? [];
  return tag ? { tag, kind: kind as Kind } : undefined;
}
