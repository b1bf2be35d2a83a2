// `everturn new`. Installing the command and building its project takes many minutes, so that is opt-in.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, existsSync, globSync, mkdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { describe, test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { DEBUG_COMMAND, publishedPackages } from "../scripts/lib/rust.ts";
import { QUIET } from "../scripts/lib/wrangler.ts";
import { Directory } from "./attach/support.ts";
import { atEnd, callThenReport, MODEL, MODEL_KEY, startMocks, toolCall } from "./support/index.ts";

const ROOT = path.join(import.meta.dirname, "..");
const own = (file: string) => readFileSync(path.join(ROOT, file), "utf8");
const SLOW = { skip: !process.env.EVERTURN_SLOW_TESTS && "set EVERTURN_SLOW_TESTS=1", timeout: 3_600_000 };

const TOOL = `
/// Look up an order.
#[derive(Deserialize, JsonSchema)]
struct Lookup {
    id: u32,
}

async fn lookup(_cx: Cx, order: Lookup) -> Result<String> {
    Ok(format!("Order {} has shipped.", order.id))
}
`;

test("a new project follows this one's versions, and overwrites nothing", (t) => {
  const dir = new Directory(t);
  const create = (...args: string[]) =>
    spawnSync(DEBUG_COMMAND, ["new", ...args], { cwd: dir.path, encoding: "utf8" });
  assert.equal(create("My Shop").status, 0);
  assert.match(dir.read("My Shop/wrangler.toml"), /^name = "my-shop"/);
  assert.ok(dir.read("My Shop/Cargo.toml").includes(`everturn-cloudflare = { path = "${ROOT}/cloudflare" }`));
  assert.equal(statSync(dir.at("My Shop/.dev.vars")).mode & 0o777, 0o600);

  const settings = (toml: string) =>
    toml.split("\n").filter((line) => /^(?!name = "(my-shop|everturn)")[^#]/.test(line));
  assert.deepEqual(settings(dir.read("My Shop/wrangler.toml")), settings(own("wrangler.toml")));
  assert.ok(own("rust-toolchain.toml").startsWith(dir.read("My Shop/rust-toolchain.toml")));
  assert.partialDeepStrictEqual(
    JSON.parse(own("package.json")).devDependencies,
    JSON.parse(dir.read("My Shop/package.json")).devDependencies,
  );
  const versions = (toml: string) =>
    ["worker", "schemars"].map((name) => toml.match(RegExp(`^${name} = .*?"([\\d.]+)"`, "m"))![1]);
  assert.deepEqual(versions(dir.read("My Shop/Cargo.toml")), versions(own("Cargo.toml")));

  const token = dir.read("My Shop/.dev.vars");
  for (const [name, problem] of [
    ["My Shop", /not empty/],
    ['a"b', /--name/],
    ["worker", /a dependency/],
  ] as const) {
    const { status, stderr } = create(name);
    assert.match(stderr, problem);
    assert.equal(status, 2);
  }
  assert.deepEqual([globSync("*", { cwd: dir.path }), dir.read("My Shop/.dev.vars")], [["My Shop"], token]);
});

test("the web chat's crate names each npm package that the page imports", () => {
  const code = globSync("web/{chat,client}/src/**/*.{ts,tsx}", { cwd: ROOT }).map(own).join("");
  const imported = [...code.matchAll(/from "(?!@everturn)((?:@[\w-]+\/)?\w[\w.-]*)/g)].map(
    (match) => match[1],
  );
  const named = JSON.parse(own("web/server/Cargo.toml").match(/^npm = (.*)/m)![1]);
  assert.deepEqual(new Set(named), new Set([...imported, "esbuild"]));
});

describe("from outside the checkout, the command", SLOW, () => {
  test("installed from a git URL makes a project that answers", SLOW, async (t) => {
    const { dir, run } = outside(t);
    const files = run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
      "\0",
    );
    for (const file of files.filter((file) => file && existsSync(path.join(ROOT, file))))
      cpSync(path.join(ROOT, file), dir.at(`repository/${file}`), { verbatimSymlinks: true });
    const git = (...args: string[]) =>
      run(dir.at("repository"), "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", ...args);
    git("init", "--quiet");
    git("add", ".");
    git("commit", "--quiet", "--message=Everything");
    const url = pathToFileURL(dir.at("repository")).href;
    run(dir.path, "cargo", "install", "--debug", "--locked", "--root=.", `--git=${url}`, "everturn-cli");
    await scaffoldAndAsk(t, dir, `git = "${url}", rev = "${git("rev-parse", "HEAD").trim()}"`);
  });

  test("installed from packaged crates makes a project that answers", SLOW, async (t) => {
    const { dir, run, env } = outside(t);
    run(ROOT, process.execPath, "scripts/package.ts", "--no-verify");
    mkdirSync(dir.at("crates"));
    const version = own("Cargo.toml").match(/^version = "(.*)"/m)![1];
    const patches = publishedPackages().flatMap((name) => {
      run(dir.at("crates"), "tar", "-xzmf", `${env.CARGO_TARGET_DIR}/package/${name}-${version}.crate`);
      return ["--config", `patch.crates-io.${name}.path="${dir.at(`crates/${name}-${version}`)}"`];
    });
    run(
      dir.path,
      "cargo",
      "install",
      "--debug",
      "--root=.",
      `--path=crates/everturn-cli-${version}`,
      ...patches,
    );
    await scaffoldAndAsk(t, dir, `everturn-web = { path = "${dir.at(`crates/everturn-web-${version}`)}" }`);
  });
});

function outside(t: TestContext, dir = new Directory(t)) {
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^EVERTURN|_API_KEY$/.test(name))),
    ...QUIET,
    PATH: [dir.at("bin"), ...process.env.PATH!.split(":").filter((it) => !it.startsWith(ROOT))].join(":"),
    CARGO_TARGET_DIR: path.join(ROOT, "target/new-project"),
    CARGO_PROFILE_DEV_DEBUG: "false",
    CARGO_INCREMENTAL: "0",
  };
  const run = (cwd: string, program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  return { dir, env, run };
}

/** Does as the project's README says, with one more tool. */
async function scaffoldAndAsk(t: TestContext, dir: Directory, dependency: string): Promise<void> {
  const [{ run, env }, cwd] = [outside(t, dir), dir.at("shop")];
  run(dir.path, "everturn", "new", "shop");
  assert.ok(dir.read("shop/Cargo.toml").includes(dependency), dir.read("shop/Cargo.toml"));
  const code = dir.read("shop/src/lib.rs").replace('new("app")', '$&.tool(Tool::new("lookup", lookup))');
  dir.write("shop/src/lib.rs", code + TOOL);
  run(cwd, "npm", "install", "--no-audit", "--no-fund");
  run(cwd, "everturn", "build", "--dev");

  const { model } = await startMocks(t);
  appendFileSync(
    dir.at("shop/wrangler.toml"),
    `model = "${MODEL}"\nextensions = ["codemode"]\n` +
      `providers.anthropic = { base_url = "${model.baseUrl("anthropic")}", api_key = "${MODEL_KEY}" }\n`,
  );
  const serve = ["start", "--", "--port=0", "--inspector-port=0"];
  const child = spawn("npm", serve, { cwd, env, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  atEnd(t, async () => void (process.kill(-child.pid!), await exited));
  let url: string | undefined;
  for await (const line of createInterface(child.stdout)) {
    if ((url = line.match(/Ready on .*(http:\/\/127\.0\.0\.1:\d+)/)?.[1])) break;
  }
  assert.ok(url);
  child.stdout.resume();

  const script = "return await tools.count_words({ text: 'one two three' })";
  model.respond(callThenReport(toolCall("lookup", { id: 7 }), toolCall("codemode", { code: script })));
  const ask = spawn("everturn", ["ask", "--url", url, "Go"], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const answer = Buffer.concat(await ask.stdout.toArray()).toString();
  assert.deepEqual(answer.trim().split(" | ").toSorted(), ["3", "Order 7 has shipped."]);
  const [asset] = (await (await fetch(url)).text()).match(/\/?assets\/chat-\w+\.js/)!;
  assert.equal((await fetch(new URL(asset, url))).status, 200);
}
