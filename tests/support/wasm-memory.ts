import { appendFileSync, cpSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

/** A copy of a build that answers `/__memory` with the bytes of its wasm memory, which workerd does not report. */
export function withMemoryRoute(build: string): ReturnType<typeof mkdtempDisposableSync> {
  const copy = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  cpSync(build, copy.path, { recursive: true });
  appendFileSync(
    path.join(copy.path, "index.js"),
    "\nglobalThis.wasmBytes = () => wasm.memory.buffer.byteLength;",
  );
  const entry = path.join(copy.path, "worker.js");
  const source = readFileSync(entry, "utf8").replace("export default", "const handlers =");
  const route = `export default {
    fetch: (request, ...rest) =>
      request.url.endsWith("/__memory") ? Response.json(wasmBytes()) : handlers.fetch(request, ...rest),
  };`;
  writeFileSync(entry, source + route);
  return copy;
}
