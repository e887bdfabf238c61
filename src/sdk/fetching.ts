// `fetch`, where a runtime's own would not do.

type Sending = { origin: string | URL; headers?: Record<string, string> };
type Dispatcher = { dispatch(options: Sending, handler: unknown): boolean };

/** Node's dispatcher, with each request changed on its way. Nothing in any other runtime. */
function changing(change: (options: Sending) => object): Dispatcher | undefined {
  // Node makes it when `Response` is first used.
  const usual: Dispatcher | undefined = Response && Object(globalThis)[Symbol.for("undici.globalDispatcher.1")];
  return usual && { dispatch: (options, handler) => usual.dispatch({ ...options, ...change(options) }, handler) };
}

/** Node and Bun give up on a reply after five silent minutes, and hanging up would kill a long command. */
export function patientFetch(url: string, init: RequestInit): Promise<Response> {
  const dispatcher = changing(() => ({ headersTimeout: 0, bodyTimeout: 0 }));
  return fetch(url, { ...init, dispatcher, timeout: false } as RequestInit);
}

/**
 * As `fetch`, for a preview's URL. A local one is under `localhost`, which browsers resolve and Node does not. It sends
 * no key: for a private preview, pass a token as the header `Authorization`.
 */
export function fetchPreview(url: string | URL, init: RequestInit = {}): Promise<Response> {
  const dispatcher = changing(({ origin, headers }) => {
    const { protocol, hostname, host, port } = new URL(origin);
    return hostname.endsWith(".localhost")
      ? { origin: `${protocol}//localhost:${port || 80}`, headers: { ...headers, host } }
      : {};
  });
  return fetch(url, { ...init, dispatcher } as RequestInit);
}
