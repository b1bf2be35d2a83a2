import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { buildSync } from "esbuild";

const CHAT = path.join(import.meta.dirname, "../../web/chat");
const DIST = path.join(CHAT, "../server/dist");
const LICENCES = "licences.txt";

const read = (file: string) => readFileSync(file, "utf8");

/** Bundles the web chat for the Worker to embed. An unchanged page is not rewritten, so cargo skips it. */
export function buildPage(): void {
  const { outputFiles, metafile } = buildSync({
    absWorkingDir: CHAT,
    entryPoints: { chat: "src/main.tsx" },
    entryNames: "[name]-[hash]",
    outdir: DIST,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    write: false,
    metafile: true,
    banner: { js: `/*! The licences of the libraries in this file are in ${LICENCES}. */` },
  });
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
  mkdirSync(DIST, { recursive: true });
  for (const file of outputFiles) writeFileSync(file.path, file.contents);
  writeFileSync(path.join(DIST, LICENCES), licences(Object.keys(metafile.inputs)));
  writeFileSync(index, html);
}

/** The licence of each package that these files belong to. */
function licences(files: string[]): string {
  const packages = new Set(files.flatMap((file) => file.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
  const texts = [...packages].sort().map((relative) => {
    const [name, directory] = [relative.split("node_modules/").at(-1), path.join(CHAT, relative)];
    const file = readdirSync(directory).find((file) => /^licen[cs]e/i.test(file));
    if (!file) throw new Error(`${name} has no licence file`);
    return `# ${name}\n\n${read(path.join(directory, file)).trim()}\n`;
  });
  return texts.join("\n");
}
