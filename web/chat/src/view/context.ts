import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Account } from "../model/account.ts";
import type { Session } from "../model/sessions.ts";

export const AccountContext = createContext<Account>(undefined!);
export const SessionContext = createContext<Session>(undefined!);

export const useAccount = () => useContext(AccountContext);
export const useSession = () => useContext(SessionContext);
