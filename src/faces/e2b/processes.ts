import { type Context, Hono } from "hono";
import * as z from "zod";
import { encodeText } from "../../protocol/bytes.ts";
import type { CommandEvent, Outcome, ProcessInfo } from "../../protocol/commands.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Subscription } from "../../sdk/routes.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { firstMessage, messagesOf, streaming, unary } from "./connect.ts";
import { E2bError } from "./errors.ts";
import { apiOf, closedBy, type InsideEnv, userOf } from "./inside.ts";

const size = z.object({ cols: z.int().default(80), rows: z.int().default(24) });
const pty = z.object({ size: size.prefault({}) });
const selector = z.object({ pid: z.int().optional(), tag: z.string().optional() });
const selected = z.object({ process: selector });
const bytes = z.base64().transform((text) => Uint8Array.fromBase64(text));
const input = z.object({ stdin: bytes.optional(), pty: bytes.optional() }).prefault({});

const start = z.object({
  process: z.object({
    cmd: z.string(),
    args: z.array(z.string()).default([]),
    envs: z.record(z.string(), z.string()).default({}),
    cwd: z.string().optional(),
  }),
  pty: pty.optional(),
  stdin: z.boolean().default(true),
  tag: z.string().optional(),
});
/** What a listing has to give back, kept as the process's annotation. */
type Started = { config: z.infer<typeof start>["process"]; tag?: string };

function startedOf({ annotation, command }: ProcessInfo): Started {
  try {
    const started = JSON.parse(annotation ?? "");
    if (started.config.cmd) return started;
  } catch {
    // Another face started it.
  }
  return { config: { cmd: "/bin/bash", args: ["-c", command], envs: {} } };
}

async function running(api: SandboxApi): Promise<ProcessInfo[]> {
  return (await api.call("listProcesses", {})).processes.filter(({ status }) => status === "running");
}

async function idOf(api: SandboxApi, { pid, tag }: z.infer<typeof selector>): Promise<string> {
  if (tag === undefined) return `pid:${pid}`;
  const found = (await running(api)).find((each) => startedOf(each).tag === tag);
  if (!found) throw new E2bError(404, `No process has the tag ${tag}.`);
  return found.id;
}

/** As Go words it, which is what envd sends. */
const SIGNALLED: Record<number, string> = { 137: "signal: killed", 143: "signal: terminated" };

function endOf({ exitCode, signalled }: Outcome): object {
  const signal = signalled ? (SIGNALLED[exitCode] ?? `signal: ${exitCode - 128}`) : undefined;
  const status = signal ?? `exit status ${exitCode}`;
  return { exitCode: signal ? -1 : exitCode, exited: !signal, status, error: exitCode === 0 ? undefined : status };
}

async function* eventsOf(source: Subscription<Exclude<CommandEvent, { type: "error" }>>): AsyncGenerator<object> {
  let onTerminal = false;
  for await (const event of source) {
    if (!event || event.type === "changes") yield { event: { keepalive: {} } };
    else if (event.type === "start") {
      onTerminal = event.process?.pty === true;
      yield { event: { start: { pid: event.pid } } };
    } else if (event.type !== "exit") {
      yield {
        event: { data: { [onTerminal ? "pty" : event.type]: event.base64 ?? encodeText(event.data).toBase64() } },
      };
    } else if (event.timedOut) throw new E2bError(504, "context deadline exceeded");
    else return yield { event: { end: endOf(event) } };
  }
  throw new E2bError(503, "The output ended before the process did.");
}

function sendInput(api: SandboxApi, id: string, { stdin, pty }: z.infer<typeof input>): Promise<void> {
  return api.call("writeStdin", { id }, { body: stdin ?? pty ?? new Uint8Array() });
}

function onProcess<S extends z.ZodType<z.infer<typeof selected>>>(
  schema: S,
  act: (api: SandboxApi, id: string, message: z.output<S>) => Promise<unknown>,
): (context: Context<InsideEnv>) => Promise<Response> {
  return (context) =>
    unary(context.req.raw, schema, async (message) => {
      const api = apiOf(context);
      await act(api, await idOf(api, message.process), message);
      return {};
    });
}

/** envd's `process.Process` service. */
export const processes = new Hono<InsideEnv>();

processes.post("/Start", (context) =>
  streaming(async function* (left) {
    const { process: config, pty, stdin, tag } = await firstMessage(context.req.raw, start);
    const deadlineMs = Math.min(Number(context.req.header("connect-timeout-ms")), LIMITS.timeoutMs);
    const source = await apiOf(context).subscribe("startProcess", {
      argv: [config.cmd, ...config.args],
      env: config.envs,
      cwd: config.cwd || undefined,
      user: userOf(context),
      timeoutMs: deadlineMs > 0 ? deadlineMs : undefined,
      pty: pty?.size,
      openStdin: !pty && stdin,
      annotation: JSON.stringify({ config, tag } satisfies Started),
    });
    yield* eventsOf(closedBy(left, source));
  }),
);

processes.post("/Connect", (context) =>
  streaming(async function* (left) {
    const api = apiOf(context);
    const id = await idOf(api, (await firstMessage(context.req.raw, selected)).process);
    yield* eventsOf(closedBy(left, await api.subscribe("processLogs", { id, replay: false })));
  }),
);

processes.post("/List", (context) =>
  unary(context.req.raw, z.object({}), async () => ({
    processes: (await running(apiOf(context))).map((each) => ({ pid: each.pid, ...startedOf(each) })),
  })),
);

processes.post("/StreamInput", (context) =>
  streaming(async function* () {
    const api = apiOf(context);
    const schema = z.object({ start: selected.optional(), data: z.object({ input }).optional() });
    let id: string | undefined;
    for await (const { start, data } of messagesOf(context.req.raw, schema)) {
      if (start) id = (await api.call("getProcess", { id: await idOf(api, start.process) })).id;
      if (id === undefined) throw new E2bError(400, "The first message must name the process.");
      if (data) await sendInput(api, id, data.input);
    }
    yield {};
  }),
);

processes.post(
  "/SendInput",
  onProcess(selected.extend({ input }), (api, id, message) => sendInput(api, id, message.input)),
);
processes.post(
  "/CloseStdin",
  onProcess(selected, (api, id) => api.call("writeStdin", { id, close: true })),
);
processes.post(
  "/Update",
  onProcess(selected.extend({ pty }), (api, id, message) => api.call("resizeProcess", { id, ...message.pty.size })),
);

processes.post(
  "/SendSignal",
  onProcess(selected.extend({ signal: z.union([z.string(), z.int()]) }), async (api, id, { signal }) => {
    const { wasRunning } = await api.call("killProcess", { id, signal: String(signal).replace(/^SIGNAL_/, "") });
    if (!wasRunning) throw new E2bError(404, "The process has already ended.");
  }),
);
