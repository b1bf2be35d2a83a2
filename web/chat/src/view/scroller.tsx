import { useSignal } from "@preact/signals";
import { ArrowDown } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "./parts.tsx";

const NEAR_END = 40;
const NEAR_START = 800;

interface Props {
  /** Changes when content is added at the top. */
  oldest: number | undefined;
  /** A new value jumps to the end. */
  jumpOn: string | undefined;
  onNearStart(): void;
  children: ComponentChildren;
}

/** Follows growing content until the reader scrolls up, and keeps their place when more is added above. */
export function Scroller({ oldest, jumpOn, onNearStart, children }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const follows = useSignal(true);
  const last = useRef({ oldest, top: 0, fromEnd: 0, onNearStart }).current;
  last.onNearStart = onNearStart;
  if (frame.current && oldest !== last.oldest)
    last.fromEnd = frame.current.scrollHeight - frame.current.scrollTop;

  const settle = () => {
    const element = frame.current!;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END;
    if (isAtEnd || element.scrollTop < last.top) follows.value = isAtEnd;
    last.top = element.scrollTop;
    if (element.scrollTop < NEAR_START) last.onNearStart();
  };
  const jump = () => {
    frame.current!.scrollTop = frame.current!.scrollHeight;
    settle();
  };

  useLayoutEffect(() => {
    if (follows.value) return void ((last.oldest = oldest), jump());
    if (oldest !== last.oldest) frame.current!.scrollTop = frame.current!.scrollHeight - last.fromEnd;
    last.oldest = oldest;
    settle();
  }, [oldest]);
  useLayoutEffect(() => void (jumpOn && jump()), [jumpOn]);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      // The reader may have scrolled since the last scroll event.
      settle();
      if (follows.value) jump();
    });
    observer.observe(frame.current!);
    observer.observe(frame.current!.firstElementChild!);
    return () => observer.disconnect();
  }, []);

  // What the reader unfolds should not be scrolled away from them.
  const onClick = ({ target }: MouseEvent) => {
    if ((target as Element).closest("summary, .picture")) follows.value = false;
  };

  return (
    <div class="scroller">
      <div
        class="frame"
        ref={frame}
        tabIndex={0}
        role="log"
        aria-label="Messages"
        onScroll={settle}
        onClick={onClick}
      >
        <div class="thread">{children}</div>
      </div>
      {!follows.value && <IconButton icon={ArrowDown} label="Jump to the end" class="jump" onClick={jump} />}
    </div>
  );
}
