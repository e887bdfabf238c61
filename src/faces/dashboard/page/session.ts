// The key, and the client that uses it.
import { useEffect, useState } from "preact/hooks";
import { HEADER } from "../../../protocol/wire.ts";
import { Sandloft } from "../../../sdk/client.ts";

/** The key lasts as long as a tab is open. It is no cookie, since previews on a sibling host could have one sent. */
const KEY = "sandloft-key";
const PATIENCE_MS = 8000;

export function isUsable(key: string): boolean {
  return /^[ -~]+$/.test(key);
}

export interface Watchers {
  onRefused?(): void;
  /** With 1 when a read has had no answer for long, and with -1 when it ends after all. */
  onOverdue?(change: number): void;
}

export function clientFor(apiKey: string, { onRefused, onOverdue }: Watchers = {}): Sandloft {
  return new Sandloft({
    url: location.origin,
    apiKey,
    retries: 0,
    headers: { [HEADER.passive]: "1" },
    async fetch(url, init) {
      let overdue = false;
      const timer = setTimeout(() => {
        // A write may well take long: a start, an upload, a restore.
        overdue = init.method === "GET";
        if (overdue) onOverdue?.(1);
      }, PATIENCE_MS);
      try {
        const response = await fetch(url, init);
        if (response.status === 401) onRefused?.();
        return response;
      } finally {
        clearTimeout(timer);
        if (overdue) onOverdue?.(-1);
      }
    },
  });
}

/** A sign-in link has the key after its "#", which no server or log sees. It is taken out of the address at once. */
function storedKey(): string | null {
  const linked = location.hash.startsWith("#/") ? null : new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked) {
    sessionStorage.setItem(KEY, linked);
    history.replaceState(null, "", "/");
  }
  return sessionStorage.getItem(KEY);
}

/** Only pages of this origin hear it. A new tab asks the open ones for their key. */
const tabs = new BroadcastChannel(KEY);
type Message = { type: "ask" } | { type: "offer"; key: string } | { type: "sign-out"; key: string };

export function useKey(): [key: string | null, change: (key: string | null) => void] {
  const [, setChanges] = useState(0);
  function store(key: string | null): void {
    if (key === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, key);
    setChanges((before) => before + 1);
  }
  const say = (message: Message): void => tabs.postMessage(message);
  useEffect(() => {
    tabs.onmessage = ({ data }: MessageEvent<Message>) => {
      const key = storedKey();
      if (data.type === "ask" && key) say({ type: "offer", key });
      if (data.type === "offer" && !key) store(data.key);
      if (data.type === "sign-out" && key === data.key) store(null);
    };
    if (!storedKey()) say({ type: "ask" });
  }, []);
  return [
    storedKey(),
    (next) => {
      const key = storedKey();
      if (next === null && key) say({ type: "sign-out", key });
      store(next);
    },
  ];
}
