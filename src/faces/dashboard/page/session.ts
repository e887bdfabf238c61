import { HEADER } from "../../../protocol/wire.ts";
import { Sandloft } from "../../../sdk/client.ts";

/** The key lasts as long as the tab. It is no cookie, since previews on a sibling host could have one sent. */
const KEY = "sandloft-key";

export function clientFor(apiKey: string, onRefused: () => void = () => {}): Sandloft {
  return new Sandloft({
    url: location.origin,
    apiKey,
    retries: 0,
    headers: { [HEADER.passive]: "1" },
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (response.status === 401) onRefused();
      return response;
    },
  });
}

/** A sign-in link has the key after its "#", which no server or log sees. It is taken out of the address at once. */
export function storedKey(): string | null {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked) {
    storeKey(linked);
    history.replaceState(null, "", "/");
  }
  return sessionStorage.getItem(KEY);
}

export function storeKey(key: string | null): void {
  if (key === null) sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, key);
}
