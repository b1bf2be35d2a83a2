// A short-lived token from our own backend, renewed halfway through its life.

let current = { token: "", renewAt: 0 };

export async function authorization(): Promise<Record<string, string>> {
  if (Date.now() >= current.renewAt) {
    const askedAt = Date.now();
    const response = await fetch("/token", { method: "POST" });
    if (!response.ok) throw new Error(await response.text());
    const { token, seconds } = await response.json();
    current = { token, renewAt: askedAt + seconds * 500 };
  }
  return { authorization: `Bearer ${current.token}` };
}
