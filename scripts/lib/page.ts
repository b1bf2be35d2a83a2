import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { buildSync } from "esbuild";

const CHAT = path.join(import.meta.dirname, "../../web/chat");
const DIST = path.join(CHAT, "dist");

/** Bundles the web chat for the Worker to embed. An unchanged page is not rewritten, so cargo skips it. */
export function buildPage(): void {
  const { outputFiles } = buildSync({
    absWorkingDir: CHAT,
    entryPoints: { chat: "src/main.tsx" },
    entryNames: "[name]-[hash]",
    outdir: DIST,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    write: false,
  });
  const read = (file: string) => readFileSync(file, "utf8");
  let html = read(path.join(CHAT, "index.html"));
  html = html.replace(
    "icon.svg",
    `data:image/svg+xml,${encodeURIComponent(read(path.join(CHAT, "icon.svg")))}`,
  );
  for (const file of outputFiles)
    html = html.replace(`chat${path.extname(file.path)}`, path.basename(file.path));

  const index = path.join(DIST, "index.html");
  if (existsSync(index) && read(index) === html) return;
  rmSync(DIST, { recursive: true, force: true });
  mkdirSync(DIST);
  for (const file of outputFiles) writeFileSync(file.path, file.contents);
  writeFileSync(index, html);
}
