// Preloaded into wrangler, to hand variables from the environment to the Worker. Adding to
// `process.argv` here changes what wrangler parses, but not the command line that other users can see.

for (const name of process.env.EVERTURN_FORWARD?.split(" ").filter(Boolean) ?? []) {
  process.argv.push(`--var=${name}:${process.env[name]}`);
}
