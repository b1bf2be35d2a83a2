// How `npm start` hands variables to the Worker, shown with a Worker that echoes them.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { devVars } from "../scripts/lib/dev-vars.ts";

const SERVE = import.meta.resolve("../scripts/lib/serve.ts");

function project() {
  const dir = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  const echo = "export default { fetch: (_: Request, env: object) => Response.json(env) };";
  writeFileSync(path.join(dir.path, "echo.ts"), echo);
  writeFileSync(
    path.join(dir.path, "wrangler.toml"),
    `name = "echo"
main = "echo.ts"
compatibility_date = "2026-12-01"
[vars.EVERTURN]
instructions = "\${MENTIONED}"
`,
  );
  return dir;
}

/** Serves the project, runs the curl line that is printed, and stops. */
async function serveOnce(dir: string, env: Record<string, string>) {
  const script = `import { serve } from "${SERVE}"; serve(["--inspector-port", "0"]);`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script], {
    cwd: dir,
    env: { PATH: process.env.PATH, HOME: dir, TMPDIR: dir, PORT: "0", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  try {
    let printed = "";
    for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
      printed += chunk;
      if (/curl .*\n/.test(printed)) break;
    }
    const curl = printed.match(/curl .*/)?.[0];
    assert.ok(curl, printed);
    return {
      printed,
      token: printed.match(/Token: (.*)/)![1],
      vars: JSON.parse(execFileSync("sh", ["-c", `${curl} --silent --noproxy '*'`], { encoding: "utf8" })),
      commandLine: execFileSync("sh", ["-c", `ps -ww -o args -p "$(pgrep -P ${child.pid})"`], {
        encoding: "utf8",
      }),
      files: readdirSync(dir, { recursive: true, withFileTypes: true })
        .filter((file) => file.isFile())
        .map(({ parentPath, name }) => ({ name, bytes: readFileSync(path.join(parentPath, name)) })),
    };
  } finally {
    child.kill();
    await exited;
  }
}

test("makes a token once, and keeps the rest of .dev.vars", async () => {
  using dir = project();
  const file = path.join(dir.path, ".dev.vars");
  const saved = '\ufeffOPENAI_API_KEY="a $b" # mine\r\nEVERTURN_TOKEN=\r\nexport LAST=1';
  writeFileSync(file, saved);
  const { token, vars, printed } = await serveOnce(dir.path, {});
  assert.match(printed, new RegExp(`http://127.0.0.1:\\d+/#token=${token}\\n`));
  assert.match(token, /^[0-9a-f]{48}$/);
  assert.deepEqual([vars.EVERTURN_TOKEN, vars.OPENAI_API_KEY, vars.LAST], [token, "a $b", "1"]);
  assert.equal((await serveOnce(dir.path, {})).token, token);
  assert.equal(readFileSync(file, "utf8"), `${saved}\nEVERTURN_TOKEN=${token}\n`);
});

test("forwards keys from the environment, and shows or saves them nowhere", async () => {
  using dir = project();
  writeFileSync(path.join(dir.path, ".dev.vars"), "ANTHROPIC_API_KEY=old\n");
  const secret = crypto.randomUUID();
  const env = { EVERTURN_TOKEN: "mine", ANTHROPIC_API_KEY: secret, MENTIONED: `-x:"$y" ${secret}\nz` };
  const { printed, vars, commandLine, files } = await serveOnce(dir.path, { ...env, UNRELATED: "1" });
  assert.deepEqual(vars, { ...env, EVERTURN: { instructions: "${MENTIONED}" } });

  assert.ok(
    files.some(({ name }) => name.endsWith(".log")),
    "wrangler's log is among the files searched",
  );
  for (const { name, bytes } of files) assert.ok(!bytes.includes(secret), name);
  assert.match(commandLine, /wrangler/);
  assert.ok(!printed.includes(secret) && !commandLine.includes(secret));
});

test("takes the configuration from the environment", async () => {
  using dir = project();
  const env = { EVERTURN: '{"instructions": "${OTHER}"}', OTHER: "2" };
  const { token, vars } = await serveOnce(dir.path, { ...env, MENTIONED: "1" });
  assert.deepEqual(vars, { ...env, EVERTURN_TOKEN: token });
  assert.equal(statSync(path.join(dir.path, ".dev.vars")).mode & 0o777, 0o600);
});

test("names the line of a key that wrangler would skip, or of a mistake in its configuration", () => {
  using dir = project();
  const [config, file] = ["wrangler.toml", ".dev.vars"].map((name) => path.join(dir.path, name));
  const typed = ["set KEY=a", "$env:KEY='a'", "'KEY=a' ", "KEY a"].map((line) =>
    line.replace("KEY", "OPENAI_API_KEY"),
  );
  for (const line of [...typed, "openai_api_key=a"]) {
    writeFileSync(file, `# GEMINI_API_KEY=old\r\n${line}\r\n`);
    assert.throws(() => devVars({ config }), /line 2: write it as OPENAI_API_KEY=VALUE/);
  }
  writeFileSync(file, `EVERTURN_TOKEN=t\nEVERTURN='{\n"instructions": "\${OPENAI_API_KEY}"\n}'`);
  assert.ok(devVars({ config }).token);

  const clean = readFileSync(config, "utf8");
  writeFileSync(config, clean.replace('"echo.ts"', "“echo.ts”"));
  assert.throws(() => devVars({ config }), /wrangler\.toml, line 2: Invalid TOML/);
  writeFileSync(config, clean.replace("EVERTURN", "everturn"));
  assert.throws(() => devVars({ config }), /write vars\.everturn as vars\.EVERTURN/);
});
