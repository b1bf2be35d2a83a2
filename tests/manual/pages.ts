// The manual's pages, with their headings, links and code blocks.

import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { marked } from "marked";

export const ROOT = path.join(import.meta.dirname, "../..");

export interface Page {
  /** From the repository's root. */
  file: string;
  text: string;
  anchors: string[];
  links: string[];
  blocks: Block[];
}

export interface Block {
  /** The page and the section, such as `docs/http.md#routes`. */
  place: string;
  language: string;
  code: string;
}

export const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");

/** As GitHub makes it. */
const anchorOf = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");

function parse(file: string): Page {
  const page: Page = { file, text: read(file), anchors: [], links: [], blocks: [] };
  void marked.walkTokens(marked.lexer(page.text), (token) => {
    if (token.type === "heading") page.anchors.push(anchorOf(token.text));
    if (token.type === "link" || token.type === "image") page.links.push(token.href);
    if (token.type !== "code") return;
    page.blocks.push({
      place: `${file}#${page.anchors.at(-1)}`,
      language: token.lang ?? "",
      code: token.text,
    });
  });
  return page;
}

export const pages = globSync(["README.md", "docs/*.md", "examples/*/README.md"], { cwd: ROOT })
  .sort()
  .map(parse);

export const page = (file: string) => pages.find((it) => it.file === file)!;

export const blocksIn = (language: string) =>
  pages.flatMap(({ blocks }) => blocks).filter((block) => block.language === language);
