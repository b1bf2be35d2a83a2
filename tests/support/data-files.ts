// Looks for text in the SQLite files that workerd keeps.

import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";

/** Reads bytes, so it works while workerd runs. */
export function anyFileHolds(dir: string, text: string): boolean {
  return globSync("*", { cwd: dir }).some((file) => {
    try {
      return readFileSync(path.join(dir, file)).includes(text);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return false;
      throw error;
    }
  });
}

/** Reads every table, so workerd must not be running. */
export function anyRowHolds(dir: string, text: string): boolean {
  return globSync("**/*.sqlite", { cwd: dir }).some((file) => {
    using database = new DatabaseSync(path.join(dir, file), { readBigInts: true });
    const tables = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").all();
    const values = tables
      .flatMap(({ name }) => database.prepare(`SELECT * FROM "${name}"`).all())
      .flatMap(Object.values);
    return values.some((value) =>
      Buffer.from(value instanceof Uint8Array ? value : String(value)).includes(text),
    );
  });
}
