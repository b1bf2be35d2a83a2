import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { type MarkdownBlock, parseMarkdown } from "../model/markdown.ts";
import { copy } from "./parts.tsx";

export function Markdown({ text }: { text: string }) {
  const blocks = useMemo(() => parseMarkdown(text), [text]);
  return (
    <div class="markdown" onClick={copyCode}>
      {blocks.map((block, index) => (
        <Block key={index} block={block} />
      ))}
    </div>
  );
}

/** A block that has not changed keeps its DOM, and with that the reader's selection. */
function Block({ block }: { block: MarkdownBlock }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => element.current!.replaceChildren(block.render()), [block.source]);
  return <div ref={element} />;
}

async function copyCode({ target }: MouseEvent): Promise<void> {
  if (!(target instanceof HTMLButtonElement)) return;
  if (!(await copy(target.closest("figure")?.querySelector("code")?.textContent ?? ""))) return;
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
}
