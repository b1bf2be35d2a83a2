// Looks into the SQLite files that workerd keeps.

import { cpSync, globSync, mkdtempDisposableSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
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

/** The alarms of one class's objects. Reads a copy, so it works while workerd runs, and wakes nothing. */
export function storedAlarms(dir: string): { name: string; at: number }[] {
  using copy = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  for (const file of ["metadata.sqlite", "metadata.sqlite-wal"]) {
    cpSync(path.join(dir, file), path.join(copy.path, file));
  }
  using database = new DatabaseSync(path.join(copy.path, "metadata.sqlite"));
  const rows = database.prepare("SELECT actor_name, scheduled_time / 1e6 AS at FROM _cf_ALARM").all();
  return rows.map(({ actor_name, at }) => ({ name: String(actor_name), at: Number(at) }));
}
