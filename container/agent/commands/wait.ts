import type { StreamName, WaitInput, WaitResult } from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { authority, findListener, PROBE_TIMEOUT_MS } from "../ports/find.ts";
import { firstMatch } from "./patterns.ts";
import type { BackgroundProcess } from "./process.ts";

type Found = Omit<WaitResult, "process">;
type PortCheck = NonNullable<WaitInput["port"]>;

/** How much earlier output a match may reach back into. */
const WINDOW = 64 * 1024;
/** How far a search may fall behind the output, in characters, before the oldest is passed over. */
const BACKLOG = 2 * LIMITS.logBytes;

async function search(text: string, pattern: string | RegExp, signal: AbortSignal): Promise<Found | undefined> {
  const match = typeof pattern === "string" ? undefined : await firstMatch(pattern, text, signal);
  const index = typeof pattern === "string" ? text.indexOf(pattern) : (match?.index ?? -1);
  if (index < 0) return undefined;
  const start = index === 0 ? 0 : text.lastIndexOf("\n", index - 1) + 1;
  const end = text.indexOf("\n", index);
  const line = text.slice(start, end < 0 ? undefined : end).replace(/\r$/, "");
  return match ? { line, match: { ...match, index: index - start } } : { line };
}

/** The first match in a process's output. Undefined once the process has ended without one, or `signal` aborts. */
async function watchLog(
  process: BackgroundProcess,
  log: NonNullable<WaitInput["log"]>,
  signal: AbortSignal,
): Promise<Found | undefined> {
  // ^ and $ are meant by line, and a sticky or global expression would remember where it stopped.
  const pattern = typeof log === "string" ? log : new RegExp(log.source, `${(log.flags ?? "").replace(/[gym]/g, "")}m`);
  const text = { stdout: "", stderr: "" };
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const unsearched = new Set<StreamName>(["stdout", "stderr"]);
  let wake = (): void => {};
  process.follow((stream, bytes) => {
    text[stream] += decoders[stream].decode(bytes, { stream: true });
    // Output gathers while a slow pattern is searched for.
    if (text[stream].length > 2 * BACKLOG) text[stream] = text[stream].slice(-BACKLOG);
    unsearched.add(stream);
    wake();
    return undefined;
  }, signal);
  signal.addEventListener("abort", () => wake());
  void process.done.then(() => wake());

  while (!signal.aborted) {
    const [stream] = unsearched;
    if (stream) {
      const searched = text[stream];
      unsearched.delete(stream);
      text[stream] = searched.slice(-WINDOW);
      const found = await search(searched, pattern, signal);
      if (found) return found;
    } else if (process.running) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    } else {
      break;
    }
  }
  return undefined;
}

export async function answers(check: PortCheck, signal: AbortSignal): Promise<boolean> {
  const host = await findListener(check.port);
  if (!host) return false;
  if (check.mode === "tcp") return true;
  const { min, max } = check.status ?? { min: 200, max: 399 };
  const url = `http://${authority(host, check.port)}/${(check.path ?? "").replace(/^\//, "")}`;
  try {
    const response = await fetch(url, {
      redirect: "manual",
      keepalive: false,
      headers: { host: `localhost:${check.port}` },
      signal: AbortSignal.any([signal, AbortSignal.timeout(PROBE_TIMEOUT_MS)]),
    });
    await response.body?.cancel();
    return response.status >= min && response.status <= max;
  } catch {
    return false;
  }
}

async function watchPort(check: PortCheck, signal: AbortSignal, found: (found: Found) => void): Promise<void> {
  // A probe of the loopback costs next to nothing, so the first ones come sooner than the interval.
  for (let pause = 10; !signal.aborted; pause *= 1.3) {
    if (await answers(check, signal)) return found({});
    await Bun.sleep(check.intervalMs ?? Math.min(pause, 500));
  }
}

function describe({ log, port }: WaitInput): string {
  if (port) return `port ${port.port} (${port.mode === "tcp" ? "TCP" : `HTTP ${port.path ?? "/"}`})`;
  if (log === undefined) return "process exit";
  return typeof log === "string" ? JSON.stringify(log) : `/${log.source}/${log.flags ?? ""}`;
}

export async function waitFor(process: BackgroundProcess, input: WaitInput, hangUp: AbortSignal): Promise<WaitResult> {
  const { promise, resolve, reject } = Promise.withResolvers<Found>();
  const finished = new AbortController();
  const condition = describe(input);
  const context = { processId: process.id, command: process.info.command, condition };

  const timedOut = (): void => {
    const message = `Process did not become ready within ${input.timeoutMs}ms. Waiting for: ${condition}`;
    reject(new SandloftError("PROCESS_READY_TIMEOUT", message, { ...context, timeout: input.timeoutMs }));
  };
  const timer = input.timeoutMs ? setTimeout(timedOut, input.timeoutMs) : undefined;
  hangUp.addEventListener("abort", () => resolve({}));
  const searched =
    input.log !== undefined &&
    watchLog(process, input.log, finished.signal).then((found) => found && resolve(found), reject);
  if (input.port) void watchPort(input.port, finished.signal, resolve);
  // The last output of a process that has ended may still be being searched.
  void Promise.all([process.done, searched]).then(([{ exitCode }]) => {
    if (input.log === undefined && !input.port) return resolve({});
    const message = `Process exited with code ${exitCode} before becoming ready. Waiting for: ${condition}`;
    reject(new SandloftError("PROCESS_EXITED_BEFORE_READY", message, { ...context, exitCode }));
  });
  try {
    return { ...(await promise), process: process.info };
  } finally {
    clearTimeout(timer);
    finished.abort();
  }
}
