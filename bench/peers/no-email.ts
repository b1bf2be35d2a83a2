// Stands in for `cloudflare:email`, which the agents SDK imports and the benchmark does not use.

export const EmailMessage = undefined;
