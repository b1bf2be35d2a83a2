// What each Claude model accepts.

export interface Abilities {
  outputLimit: number;
  thinkingTypes: string[];
  efforts: string[];
  sampling: boolean;
  prefill: boolean;
  systemMessages: boolean;
  bindsThinking: boolean;
  hidesThinking: boolean;
}

/** A name that is not Claude's takes any thinking setting, and has the newest rules for history. */
const unknown: Abilities = {
  outputLimit: Infinity,
  thinkingTypes: ["adaptive", "enabled", "between_tools", "disabled"],
  efforts: ["low", "medium", "high", "xhigh", "max"],
  sampling: true,
  prefill: false,
  systemMessages: true,
  bindsThinking: true,
  hidesThinking: false,
};

const where = (options: Record<string, boolean>) => Object.keys(options).filter((key) => options[key]);

export function abilities(model: string): Abilities {
  const match = /^claude-([a-z]+)-(\d+)(?:-(\d)(?!\d))?/.exec(model);
  if (!match) return unknown;
  const [, family, major, minor = "0"] = match;
  const version = Number(`${major}.${minor}`);
  const frontier = family === "fable" || family === "mythos";
  const hasEffort = version >= 4.6 || (family === "opus" && version === 4.5);
  return {
    outputLimit: version >= 4.6 ? 128_000 : 64_000,
    thinkingTypes: where({
      adaptive: version >= 4.6,
      enabled: version <= 4.6,
      between_tools: family === "sonnet" && version >= 5.5,
      disabled: !frontier && (version < 5.5 || family === "haiku"),
    }),
    efforts: where({
      low: hasEffort,
      medium: hasEffort,
      high: hasEffort,
      xhigh: version >= 4.7,
      max: version >= 4.6,
    }),
    sampling: version <= 4.6,
    prefill: version < 4.6,
    systemMessages: frontier || version >= (family === "opus" ? 4.8 : 5.5),
    bindsThinking: version >= (frontier ? 5.1 : 5.5),
    hidesThinking: version >= 4.7,
  };
}
