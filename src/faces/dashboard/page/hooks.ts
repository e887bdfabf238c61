import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../protocol/errors.ts";

export interface Loaded<T> {
  data?: T;
  error?: Error & { code?: string };
  reload(): void;
}

/**
 * Loads now, and then every `everyMs` while the tab is shown. A change of `key` forgets what was loaded, and one of
 * `version` only loads again.
 */
export function useLoad<T>(key: string, load: () => Promise<T>, everyMs = 3000, version?: unknown): Loaded<T> {
  const [state, setState] = useState<Omit<Loaded<T>, "reload"> & { key?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer: number | undefined;
    let current = true;
    async function turn(first: boolean): Promise<void> {
      if (first || !document.hidden) {
        const result = await load().then(
          (data) => ({ data, error: undefined }),
          (error) => ({ error, ...(/_NOT_FOUND$/.test(error.code) && { data: undefined }) }),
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
  }, [key, round, version]);
  return { ...(state.key === key && state), reload: () => setRound((before) => before + 1) };
}

export interface Action {
  busy: boolean;
  error?: string;
  notice?: string;
  /** Text that `work` resolves to becomes the notice. So does what it tells on the way. */
  run(work: (tell: (progress: string) => void) => Promise<unknown>): void;
}

/** For what a button does: one at a time, with its outcome kept until the next one, or until the user moves on. */
export function useAction(after?: () => void): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  useEffect(() => {
    const forget = (): void => setState(({ busy }) => ({ busy }));
    addEventListener("hashchange", forget);
    return () => removeEventListener("hashchange", forget);
  }, []);
  return {
    ...state,
    async run(work) {
      setState({ busy: true });
      try {
        const result = await work((notice) => setState({ busy: true, notice }));
        setState({ busy: false, notice: typeof result === "string" ? result : undefined });
      } catch (error) {
        setState({ busy: false, error: messageOf(error) });
      }
      after?.();
    },
  };
}
