import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../protocol/errors.ts";
import { scoped } from "../../../protocol/tenancy.ts";

export interface Loaded<T> {
  data?: T;
  error?: Error & { code?: string };
  reload(): void;
}

/** Loads now, and then every `everyMs` while the tab is shown. A change of `key` forgets what was loaded. */
export function useLoad<T>(key: string, load: () => Promise<T>, everyMs = 3000): Loaded<T> {
  const [state, setState] = useState<Omit<Loaded<T>, "reload"> & { key?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer: number | undefined;
    let current = true;
    async function turn(first: boolean): Promise<void> {
      if (first || !document.hidden) {
        const result = await load().then(
          (data) => ({ data, error: undefined }),
          (error: Error) => ({ error }),
        );
        if (current) setState((before) => ({ ...(before.key === key && before), ...result, key }));
      }
      if (current && everyMs > 0) timer = setTimeout(turn, everyMs, false);
    }
    void turn(true);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key && state), reload: () => setRound((before) => before + 1) };
}

export interface Action {
  busy: boolean;
  error?: string;
  run(work: () => Promise<unknown>): void;
}

/** For what a button does: one at a time, with its failure kept for showing. */
export function useAction(after?: () => void): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  return {
    ...state,
    run(work) {
      setState({ busy: true });
      work()
        .then(() => setState({ busy: false }))
        .catch((error) => setState({ busy: false, error: messageOf(error) }))
        .finally(after);
    },
  };
}

export function linkTo(sandbox?: { id: string; tenant?: string }, ...rest: string[]): string {
  const parts = sandbox ? [scoped(sandbox.tenant, sandbox.id), ...rest] : [];
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

/** The parts that `linkTo` put in the address. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  try {
    return hash.startsWith("#/") ? hash.slice(2).split("/").map(decodeURIComponent) : [];
  } catch {
    return [];
  }
}
