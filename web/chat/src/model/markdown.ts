// Markdown from models, as DOM. HTML in it stays text, and what the parser writes is sanitised as well.

import DOMPurify from "dompurify";
import { Marked, type Token, type Tokens } from "marked";
import { highlight } from "./highlight.ts";

/** The parser's time grows faster than its input on some texts, so longer ones are shown as they are. */
const LONGEST = 100_000;
const ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };
const escape = (text: string) => text.replace(/[&<>"]/g, (character) => ESCAPES[character]);

const marked = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    // A table's cell has no other way to break a line.
    tag(source) {
      const raw = /^<br ?\/?>/i.exec(source)?.[0];
      return raw ? ({ type: "br", raw } as unknown as Tokens.Tag) : undefined;
    },
  },
  renderer: {
    code({ text, lang }) {
      const language = lang?.split(/\s/)[0] ?? "";
      const caption = `<span>${escape(language)}</span><button class="copy">Copy</button>`;
      const code = highlight(text, language) ?? escape(text);
      return `<figure><figcaption>${caption}</figcaption><pre tabindex="0"><code>${code}</code></pre></figure>`;
    },
    // Loading an image would tell its host whatever the model had put in the address.
    image({ href, text }) {
      const label = [text || "Image", URL.parse(href)?.host].filter(Boolean).join(" · ");
      return `<a class="remote-image" href="${escape(href)}">${escape(label)}</a>`;
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const TAGS =
  "a blockquote br button code del em figcaption figure h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table " +
  "tbody td th thead tr ul";

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (!(node instanceof HTMLAnchorElement)) return;
  if (!/^(https?:\/\/|mailto:)/i.test(node.getAttribute("href") ?? "")) return node.removeAttribute("href");
  Object.assign(node, { target: "_blank", rel: "noopener noreferrer", title: node.href });
});

/** A top-level block. While an answer streams, only the last one changes. */
export interface MarkdownBlock {
  /** Equal sources render equally. */
  source: string;
  render(): Node;
}

export function parseMarkdown(text: string): MarkdownBlock[] {
  try {
    if (text.length <= LONGEST) {
      const tokens = marked.lexer(text);
      const definitions = JSON.stringify(tokens.links);
      const blocks = tokens.filter(({ type }) => type !== "space" && type !== "def");
      return blocks.map((token) => ({ source: token.raw + definitions, render: () => toDom(token) }));
    }
  } catch {
    // Deep nesting overflows the parser's stack.
  }
  return [{ source: text, render: () => plain(text) }];
}

function toDom(token: Token): Node {
  try {
    return DOMPurify.sanitize(marked.parser([token]), {
      ALLOWED_TAGS: TAGS.split(" "),
      ALLOWED_ATTR: ["align", "class", "href", "start", "tabindex"],
      ALLOW_DATA_ATTR: false,
      RETURN_DOM_FRAGMENT: true,
    })!;
  } catch {
    return plain(token.raw);
  }
}

function plain(text: string): Node {
  return Object.assign(document.createElement("p"), { className: "plain", textContent: text });
}
