/** Calls back after a time, and gives a way to call that off. */
interface Timers {
  after(ms: number, callback: () => void): () => void;
}

/** `promise`, unless `signal` aborts first. The work itself is not stopped. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Runs `work` with a signal that follows `outer`, and gives up on it once that signal aborts. */
export async function abortable<T>(
  outer: AbortSignal | undefined,
  work: (controller: AbortController) => Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const follow = (): void => controller.abort(outer?.reason);
  outer?.addEventListener("abort", follow);
  try {
    return await unlessAborted(work(controller), controller.signal);
  } finally {
    outer?.removeEventListener("abort", follow);
  }
}

/** Runs `work`, and gives up on it when `outer` aborts or the time runs out. Leaves no timer to keep an object awake. */
export function within<T>(
  timers: Timers,
  limit: { ms: number; error: () => Error; outer?: AbortSignal },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  let cancel: (() => void) | undefined;
  return abortable(limit.outer, (controller) => {
    cancel = timers.after(limit.ms, () => controller.abort(limit.error()));
    return work(controller.signal);
  }).finally(() => cancel?.());
}
