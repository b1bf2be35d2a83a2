import { effect, signal } from "@preact/signals";
import { LogOut, SunMoon } from "lucide-preact";
import { signOut } from "../model/account.ts";
import { slot } from "../model/storage.ts";
import { useAccount } from "./context.ts";
import { IconButton } from "./parts.tsx";

const savedTheme = slot<string>("localStorage", "theme");
/** `null` follows the system. */
const theme = signal(savedTheme.read());

effect(() => {
  document.documentElement.style.colorScheme = theme.value ?? "";
  savedTheme.write(theme.value);
});

function switchTheme(): void {
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  theme.value = theme.value === opposite ? null : opposite;
}

export function AccountBar() {
  const { me, may } = useAccount();
  return (
    <footer class="account-bar">
      <span class="clipped">
        {me.user ?? "Owner"}
        {!may.write && " · read only"}
      </span>
      <IconButton icon={SunMoon} label="Switch between light and dark" onClick={switchTheme} />
      <IconButton icon={LogOut} label="Sign out" onClick={() => signOut()} />
    </footer>
  );
}
