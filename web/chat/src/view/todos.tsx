import { Circle, CircleCheck, CircleDot, ListChecks } from "lucide-preact";
import { Fold } from "./parts.tsx";

const ICONS = { pending: Circle, in_progress: CircleDot, done: CircleCheck };

interface Todo {
  text: string;
  status: keyof typeof ICONS;
}

/** The list that the `todos` extension keeps. */
export function Todos({ document }: { document: unknown }) {
  const items = (document as { items?: Todo[] } | undefined)?.items ?? [];
  if (items.length === 0) return null;
  const open = items.filter(({ status }) => status !== "done");
  const current = open.find(({ status }) => status === "in_progress") ?? open[0];
  const summary = (
    <>
      <ListChecks />
      <strong>
        {items.length - open.length} of {items.length} done
      </strong>
      <span class="clipped gist">{current?.text}</span>
    </>
  );
  return (
    <Fold class="todos" summary={summary}>
      <ul aria-label="To-do list">
        {items.map(({ text, status }, index) => {
          const Icon = ICONS[status] ?? Circle;
          return (
            <li key={index} data-status={status}>
              <Icon role="img" aria-label={status.replace("_", " ")} />
              {text}
            </li>
          );
        })}
      </ul>
    </Fold>
  );
}
