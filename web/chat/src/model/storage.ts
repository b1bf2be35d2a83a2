/** A JSON value in the browser's storage. That can be full or switched off, and the page works without it. */
export function slot<T>(area: "localStorage" | "sessionStorage", name: string) {
  const key = `everturn.${name}`;
  return {
    read(): T | null {
      try {
        return JSON.parse(window[area].getItem(key) ?? "null");
      } catch {
        return null;
      }
    },
    /** Returns whether it was stored. */
    write(value: T | null): boolean {
      try {
        window[area].removeItem(key);
        if (value !== null) window[area].setItem(key, JSON.stringify(value));
        return true;
      } catch {
        return false;
      }
    },
  };
}
