import { signal } from "@preact/signals";
import { render } from "preact";
import { account, signIn, storedToken } from "./model/account.ts";
import { readAddress } from "./model/route.ts";
import { App } from "./view/app.tsx";
import { SignIn } from "./view/sign-in.tsx";
import "./style/index.css";

const isStarting = signal(true);

function Root() {
  if (account.value) return <App key={account.value} account={account.value} />;
  return isStarting.value ? null : <SignIn />;
}

addEventListener("hashchange", () => {
  const token = readAddress();
  if (token) void signIn(token);
});
render(<Root />, document.body);

const token = readAddress() ?? storedToken();
if (token) await signIn(token);
isStarting.value = false;
