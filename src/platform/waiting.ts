/** `promise`, unless `signal` aborts first. The work itself is not stopped. */
function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

export interface Deadline {
  signal: AbortSignal;
  /** Starts the time again, because there was progress. */
  renew(): void;
}

/** Runs `work`, and gives up on it when `outer` aborts or the time runs out. Leaves no timer to keep the object awake. */
export async function within<T>(
  limit: { ms: number; error: () => Error; outer?: AbortSignal },
  work: (deadline: Deadline) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const follow = (): void => controller.abort(limit.outer?.reason);
  let renewedAt = Date.now();
  const check = (): void => {
    const left = renewedAt + limit.ms - Date.now();
    if (left > 0) timer = setTimeout(check, left);
    else controller.abort(limit.error());
  };
  let timer = setTimeout(check, limit.ms);
  limit.outer?.addEventListener("abort", follow);
  try {
    limit.outer?.throwIfAborted();
    const renew = (): void => {
      renewedAt = Date.now();
    };
    return await unlessAborted(work({ signal: controller.signal, renew }), controller.signal);
  } finally {
    clearTimeout(timer);
    limit.outer?.removeEventListener("abort", follow);
  }
}
