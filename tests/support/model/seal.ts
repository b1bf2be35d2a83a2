// Ids, digests, and signatures that only the mock can make.

import { createHmac, hash, randomBytes } from "node:crypto";

// The same in every process, so that stored reasoning can be replayed to a later one.
const secret = "what only the mock knows";
const mac = (bytes: Buffer) => createHmac("sha256", secret).update(bytes).digest();

export const newId = (prefix: string) => prefix + randomBytes(12).toString("hex");

export const digest = (...values: unknown[]) => hash("sha1", JSON.stringify(values), "base64");

export function seal(issuer: string, claims: object): string {
  const bytes = Buffer.from(JSON.stringify({ issuer, claims, nonce: newId("") }));
  return Buffer.concat([mac(bytes), bytes]).toString("base64");
}

/** The claims, unless the signature is damaged, forged or another issuer's. */
export function unseal<Claims>(issuer: string, signature: string): Claims | undefined {
  const bytes = Buffer.from(signature, "base64");
  const intact =
    bytes.toString("base64") === signature && mac(bytes.subarray(32)).equals(bytes.subarray(0, 32));
  if (!intact) return undefined;
  const sealed = JSON.parse(bytes.subarray(32).toString());
  return sealed.issuer === issuer ? sealed.claims : undefined;
}
