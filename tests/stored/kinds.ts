// The kinds of thing that the source code can store, and those that a directory of databases holds.

import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";

const ROOT = path.join(import.meta.dirname, "../..");
const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");
const captures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, found]) => found);

/** Reads the Rust source, since nothing at run time lists documents and entries. */
export function kindsInSource(): string[] {
  const files = globSync(["src/**/*.rs", "*/src/**/*.rs"], {
    cwd: ROOT,
    exclude: ["src/sim", "fuzz", "cli"],
  });
  const sources = files.map(read);
  const tasksAndDocuments = sources.flatMap((source) => captures(source, /^ +const NAME: &str = "(.+)";/gm));
  const extensionsEntries = sources.flatMap((source) =>
    captures(source, /\btx\.record\(\s*([A-Z_]+),/g).map(
      (constant) => new RegExp(`const ${constant}: &str = "(.+)";`).exec(source)![1],
    ),
  );
  const variants = captures(/pub enum EntryKind {.*?\n}/s.exec(read("src/entry.rs"))![0], /^ +(\w+),$/gm);
  const entries = variants.map((name) => name.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase());
  const records = captures(read("src/state/keys.rs"), /^pub const \w+: &str = "([a-z/]+)";/gm);
  return [...tasksAndDocuments, ...extensionsEntries, ...entries, ...records];
}

export function kindsStored(dir: string): Set<string> {
  const kinds = new Set<string>();
  for (const file of globSync("Conversation/*.sqlite", { cwd: dir, exclude: ["*/metadata.sqlite"] })) {
    using database = new DatabaseSync(path.join(dir, file));
    const rows = (table: string, key: string) =>
      database.prepare(`SELECT ${key} AS key, CAST(value AS TEXT) AS value FROM ${table}`).all() as any[];
    for (const { value } of rows("everturn_entries_v1", "0")) kinds.add(JSON.parse(value).kind);
    for (const { key, value } of rows("everturn_records_v1", "key")) {
      kinds.add(key.replace(/\/.*/s, "/"));
      if (key.startsWith("t/")) kinds.add(JSON.parse(value).kind);
      if (key.startsWith("d/")) kinds.add(key.split(/[/\t]/)[2]);
    }
  }
  return kinds;
}
