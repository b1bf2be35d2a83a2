import type { Usage } from "@everturn/client";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export const count = (tokens: number): string => compact.format(tokens);

export function dollars(usd: number): string {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

/** Does not pass an unknown price off as free. */
export function cost({ cost_usd, unpriced_tokens }: Usage): string {
  if (unpriced_tokens === 0) return dollars(cost_usd);
  return cost_usd === 0 ? "price unknown" : `over ${dollars(cost_usd)}`;
}

export function time(at: number): string {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? clock.format(at) : `${day.format(at)}, ${clock.format(at)}`;
}

/** One line that fits a title's 256 bytes. */
export function snippet(text: string): string {
  const characters = [
    ...text
      .slice(0, 1000)
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim(),
  ];
  return characters.slice(0, 60).join("") + (characters.length > 60 ? "…" : "");
}

/** The server's messages have no capital and no full stop. */
export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

/** `provider:model` without the provider. */
export const modelName = (model: string): string => model.slice(model.indexOf(":") + 1);
