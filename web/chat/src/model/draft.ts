import { type Block, type ImageBlock, type Input, textOf } from "@everturn/client";
import { signal } from "@preact/signals";

/** A message that is being written. */
export class Draft {
  readonly text = signal("");
  readonly images = signal<ImageBlock[]>([]);

  get isEmpty(): boolean {
    return this.text.value.trim() === "" && this.images.value.length === 0;
  }

  /** Empties the draft. */
  take(): Input["content"] {
    const content = contentOf(this.text.value, this.images.value);
    this.text.value = "";
    this.images.value = [];
    return content;
  }

  /** Puts back a message that did not reach the history. */
  restore(content: string | readonly Block[] = []): void {
    this.text.value = [this.text.value, textOf(content)].filter(Boolean).join("\n\n");
    this.images.value = [...this.images.value, ...imagesOf(content)];
  }
}

export function imagesOf(content: string | readonly Block[] = []): ImageBlock[] {
  return typeof content === "string" ? [] : content.filter((block) => block.type === "image");
}

export function contentOf(text: string, images: ImageBlock[]): Input["content"] {
  return [...images, { type: "text", text: text.trimEnd().toWellFormed() }];
}
