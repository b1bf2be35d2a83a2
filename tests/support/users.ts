// End users' tokens.

import assert from "node:assert/strict";
import { Client } from "./client.ts";

/** Mints a token with the owner's client, and returns a client that has it. */
export async function signIn(owner: Client, user: string, fields = {}): Promise<Client> {
  const { status, body } = await owner.request("POST", "/v1/tokens", { user, ...fields });
  assert.equal(status, 200, JSON.stringify(body));
  return new Client(owner.server, body.token);
}
