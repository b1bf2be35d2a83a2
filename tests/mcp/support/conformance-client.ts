// The command that the conformance suite runs as its client. It hands the scenario to the test.

const [control, url] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const response = await fetch(control, { method: "POST", body: JSON.stringify({ url, context }) });
console.log(await response.text());
process.exitCode = response.ok ? 0 : 1;
