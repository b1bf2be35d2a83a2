import { useSignal } from "@preact/signals";
import { signIn, signInProblem, storedToken } from "../model/account.ts";
import { Logo } from "./parts.tsx";

export function SignIn() {
  const token = useSignal(storedToken() ?? "");
  const submit = (event: Event) => {
    event.preventDefault();
    void signIn(token.value.trim());
  };
  return (
    <main class="sign-in">
      <form onSubmit={submit}>
        <Logo />
        <h1>Sign in to Everturn</h1>
        <p class="muted">
          Use the Worker’s <code>EVERTURN_TOKEN</code>, or a token that its owner gave you.
        </p>
        <input
          type="password"
          aria-label="Token"
          placeholder="Token"
          autocomplete="current-password"
          required
          autofocus
          value={token.value}
          onInput={(event) => (token.value = event.currentTarget.value)}
        />
        <button class="button primary">Sign in</button>
        <p class="problem" role="alert">
          {signInProblem}
        </p>
      </form>
    </main>
  );
}
