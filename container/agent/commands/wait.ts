import type { StreamName, WaitInput, WaitResult } from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { authority, findListener, PROBE_TIMEOUT_MS } from "../ports/find.ts";
import type { BackgroundProcess } from "./process.ts";

type Found = Omit<WaitResult, "process">;
type PortCheck = NonNullable<WaitInput["port"]>;

/** How much earlier output a match may reach back into. */
const WINDOW = 64 * 1024;

function search(text: string, pattern: string | RegExp): Found | undefined {
  const match = typeof pattern === "string" ? undefined : pattern.exec(text);
  const index = typeof pattern === "string" ? text.indexOf(pattern) : (match?.index ?? -1);
  if (index < 0) return undefined;
  const start = index === 0 ? 0 : text.lastIndexOf("\n", index - 1) + 1;
  const end = text.indexOf("\n", index);
  const line = text.slice(start, end < 0 ? undefined : end).replace(/\r$/, "");
  if (!match) return { line };
  return {
    line,
    match: { captures: Array.from(match, (text) => text ?? null), groups: match.groups, index: index - start },
  };
}

function watchLog(
  process: BackgroundProcess,
  log: NonNullable<WaitInput["log"]>,
  signal: AbortSignal,
  found: (found: Found) => void,
): void {
  // ^ and $ are meant by line, and a sticky or global expression would remember where it stopped.
  const pattern = typeof log === "string" ? log : new RegExp(log.source, `${(log.flags ?? "").replace(/[gym]/g, "")}m`);
  const text = { stdout: "", stderr: "" };
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  let replaying = true;
  const check = (stream: StreamName): void => {
    const result = search(text[stream], pattern);
    if (result) found(result);
    text[stream] = text[stream].slice(-WINDOW);
  };
  process.follow((stream, bytes) => {
    text[stream] += decoders[stream].decode(bytes, { stream: true });
    if (!replaying) check(stream);
    return undefined;
  }, signal);
  replaying = false;
  check("stdout");
  check("stderr");
}

async function answers(check: PortCheck, signal: AbortSignal): Promise<boolean> {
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
  if (input.log !== undefined) watchLog(process, input.log, finished.signal, resolve);
  if (input.port) void watchPort(input.port, finished.signal, resolve);
  void process.done.then(({ exitCode }) => {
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
