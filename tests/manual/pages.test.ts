// The manual is whole: its links lead somewhere, its tables leave nothing out, and each block has a check.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { document } from "../support/openapi.ts";
import { blocksIn, page, pages, read, ROOT } from "./pages.ts";

test("each link leads to a file, and to a heading in it", () => {
  const dead = pages.flatMap(({ file, links }) =>
    links
      .filter((link) => !link.startsWith("https://"))
      .filter((link) => {
        const [to, anchor] = link.split("#");
        const target = to ? path.join(path.dirname(file), to) : file;
        return anchor ? !page(target)?.anchors.includes(anchor) : !existsSync(path.join(ROOT, target));
      })
      .map((link) => `${file}: ${link}`),
  );
  assert.deepEqual(dead, []);
});

test("the README's table has every page", () => {
  const rows = page("README.md").text.match(/^\|.*/gm)!.join("\n");
  const missing = pages.filter(({ file }) => file.startsWith("docs/") && !rows.includes(`](${file})`));
  assert.deepEqual(
    missing.map(({ file }) => file),
    [],
  );
});

test("the tables of routes have every route", () => {
  const unnamed = (route: string) => route.replace(/\{\w+\}/g, "{}");
  const cells = page("docs/http.md").text.match(/^\|.*/gm)!.join("\n");
  const listed = Array.from(cells.matchAll(/`([A-Z]+) ([^`?]+)[^`]*`/g), ([, method, route]) =>
    unnamed(`${method} ${route.replace(/^C/, "/v1/conversations/{id}")}`),
  );
  const described = Object.entries<object>(document.paths).flatMap(([route, item]) =>
    Object.keys(item)
      .filter((key) => key !== "parameters")
      .map((method) => unnamed(`${method.toUpperCase()} ${route}`)),
  );
  assert.deepEqual(listed.sort(), described.sort());
});

test("each block is in a language that has a check", () => {
  // Rust is in rust/lib.rs, JSON and SQL are below, and the rest are in the files beside this one.
  const checked = ["rust", "rust,test_harness", "toml", "sh", "js", "ts", "json", "jsonl", "sql"];
  const notCode = ["text", "mermaid"];
  for (const { file, blocks } of pages) {
    for (const { place, language } of blocks) {
      assert.ok([...checked, ...notCode].includes(language), `${place}: nothing checks "${language}"`);
      if (!language.startsWith("rust")) continue;
      assert.ok(read("tests/manual/rust/lib.rs").includes(`/${file}"`), `add ${file} to rust/lib.rs`);
    }
  }
});

test("JSON and SQL blocks are well formed", () => {
  for (const { place, code } of blocksIn("json")) assert.doesNotThrow(() => JSON.parse(code), place);
  for (const { place, code } of blocksIn("jsonl"))
    assert.doesNotThrow(() => code.split("\n").map((line) => JSON.parse(line)), place);
  using database = new DatabaseSync(":memory:");
  for (const { place, code } of blocksIn("sql")) assert.doesNotThrow(() => database.exec(code), place);
});
