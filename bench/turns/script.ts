// What the benchmark and its model agree on.

export interface Script {
  deltas: number;
  /** Characters in each delta. */
  width?: number;
  pauseMs?: number;
  /** Tools to call, all at once, before answering. */
  calls?: number;
}

/** One request, as the model saw it. */
export interface Served {
  at: number;
  bytes: number;
  results: number;
  /** When each paced delta left. */
  sentAt: number[];
}

export const WIDTH = 5;
export const SCRIPT = /\[\[(\S+) (\d+) (\d+) (\d+) (\d+)\]\]/;

export function question(id: string, { deltas, width = WIDTH, pauseMs = 0, calls = 0 }: Script): string {
  return `Please answer. [[${id} ${deltas} ${width} ${pauseMs} ${calls}]]`;
}

/** Milliseconds on a clock that all processes share. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;
