//! The script's globals. They only queue requests, and nothing that they report is trusted.

/// Evaluates to the function that takes a [`Message`](crate::machine::Message).
pub const PRELUDE: &str = r#"(() => {
  const { parse, stringify } = JSON;
  const queue = [], waiting = new Map(), images = [];
  let count = 0, log = "", logged = 0, end;

  const plain = (_, value) =>
    typeof value === "string" ? value.toWellFormed()
    : typeof value === "bigint" || value instanceof Error ? String(value)
    : value instanceof Map ? Object.fromEntries(value)
    : value instanceof Set ? [...value]
    : value;
  const json = (value) => stringify(value, plain);
  const text = (value) => (typeof value === "string" || value instanceof Error ? String(value) : json(value));
  const ask = (request) => new Promise((resolve, reject) => {
    queue.push([count, json(request)]);
    waiting.set(count++, { resolve, reject, error: new Error() });
  });
  const print = (...values) => {
    const line = values.map((value) => text(value) ?? "undefined").join(" ") + "\n";
    if (logged < 8192) log += line.slice(0, 8192 - logged) + (logged + line.length < 8192 ? "" : "\n[The rest is left out.]");
    logged += line.length;
  };
  const tool = (name) => (args) => ask({ tool: { name, arguments: args ?? {} } });

  delete globalThis.performance;
  Object.assign(globalThis, {
    console: { log: print, info: print, warn: print, error: print, debug: print },
    searchTools: (query, limit) => ask({ search: { query, limit } }),
    store: { get: (key) => ask({ get: key }), set: (key, value) => ask({ set: { key, value } }) },
    models: {
      text: (text) => ask({ text }),
      classify: (classify) => ask({ classify }),
      image: (image) => ask({ image }),
    },
    showImage: (image) => void images.push(image),
  });

  const handlers = {
    start({ code, tools }) {
      globalThis.tools = new Proxy(Object.fromEntries(tools.map((name) => [name, tool(name)])), {
        get: (_, name) => (typeof name === "string" && name !== "then" && name !== "toJSON" ? tool(name) : undefined),
      });
      (async () => text(await (0, eval)(`(async () => {${code}\n})`)()))().then(
        (text) => (end = { returned: { text, images } }),
        (error) => (end = { threw: { text: text(error), line: /<input>:(\d+)/.exec(error?.stack)?.[1] } }),
      );
    },
    settle({ id, value, error: message }) {
      const { resolve, reject, error } = waiting.get(id);
      waiting.delete(id);
      message === undefined ? resolve(value) : reject(Object.assign(error, { message }));
    },
    take(room) {
      const taken = json({ requests: queue.splice(0, room), log, end });
      log = "";
      return taken;
    },
  };
  return (message) => {
    const [[kind, content]] = Object.entries(parse(message));
    return handlers[kind](content) ?? "";
  };
})()"#;
