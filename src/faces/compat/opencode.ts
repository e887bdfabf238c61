// `sandloft/opencode`: an OpenCode server in a sandbox, and ways to reach it. The image needs the `opencode` program.
import type { Config, OpencodeClient } from "@opencode-ai/sdk/v2/client";
import { shellWord } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { Sandbox } from "./sandbox.ts";
import type { Process } from "./types.ts";

const START_MS = 180_000;

type Host = Pick<Sandbox, "listProcesses" | "startProcess" | "containerFetch">;

export interface OpencodeOptions {
  /** 4096 unless set. */
  port?: number;
  directory?: string;
  config?: Config;
  /** These win over the variables that `config` gives. */
  env?: Record<string, string>;
}

export interface OpencodeServer {
  port: number;
  /** As it is inside the sandbox. */
  url: string;
  close(): Promise<void>;
}

export interface OpencodeResult<Client = OpencodeClient> {
  client: Client;
  server: OpencodeServer;
}

export class OpencodeStartupError extends Error {
  override name = "OpencodeStartupError";
  readonly code = "OPENCODE_STARTUP_FAILED";

  constructor(
    message: string,
    readonly context: { port: number; stderr?: string; command?: string },
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

function variablesOf(config: Config | undefined): Record<string, string> {
  if (!config) return {};
  const all: Record<string, unknown> = { OPENCODE_CONFIG_CONTENT: JSON.stringify(config) };
  for (const [id, provider] of Object.entries(config.provider ?? {})) {
    const { accountId, gatewayId, apiToken, apiKey = Reflect.get(provider, "apiKey") } = provider.options ?? {};
    all[`${id.toUpperCase().replace(/\W/g, "_")}_API_KEY`] = apiKey;
    if (id === "cloudflare-ai-gateway")
      Object.assign(all, {
        CLOUDFLARE_ACCOUNT_ID: accountId,
        CLOUDFLARE_GATEWAY_ID: gatewayId,
        CLOUDFLARE_API_TOKEN: apiToken,
      });
  }
  return Object.fromEntries(
    Object.entries(all).flatMap(([name, value]) => (typeof value === "string" ? [[name, value]] : [])),
  );
}

/** Starts the server, or finds the one that is running, and waits until it answers. */
export async function createOpencodeServer(sandbox: Host, options: OpencodeOptions = {}): Promise<OpencodeServer> {
  const { port = 4096, directory, config, env } = options;
  const serve = `opencode serve --port ${Number(port)} --hostname 0.0.0.0`;
  const command = directory ? `cd ${shellWord(directory)} && ${serve}` : serve;
  const running = async (): Promise<Process | undefined> =>
    (await sandbox.listProcesses()).find(
      (each) => each.command === command && ["starting", "running"].includes(each.status),
    );
  async function ready(process: Process, mayHaveLost: boolean): Promise<Process> {
    try {
      await process.waitForPort(port, { mode: "http", path: "/path", status: 200, timeout: START_MS });
    } catch (cause) {
      const { stderr } = await process.getLogs();
      const winner = mayHaveLost && (await running());
      if (winner && winner.id !== process.id) return ready(winner, false);
      await process.kill().catch(() => {});
      throw new OpencodeStartupError(
        `OpenCode did not start: ${stderr.trim() || messageOf(cause)}`,
        { port, stderr, command },
        { cause },
      );
    }
    // Of two that were started together, the port may have answered for the other.
    return (await running()) ?? process;
  }
  const first = (await running()) ?? (await sandbox.startProcess(command, { env: { ...variablesOf(config), ...env } }));
  const process = await ready(first, true);
  return { port, url: `http://localhost:${port}`, close: () => process.kill("SIGTERM") };
}

/** The same, with a client of `@opencode-ai/sdk` that reaches it. */
export async function createOpencode<Client = OpencodeClient>(
  sandbox: Host,
  options: OpencodeOptions = {},
): Promise<OpencodeResult<Client>> {
  const { createOpencodeClient } = await import("@opencode-ai/sdk/v2/client");
  const server = await createOpencodeServer(sandbox, options);
  const send = (input: RequestInfo | URL, init?: RequestInit): Promise<Response> =>
    sandbox.containerFetch(new Request(input, init), server.port);
  return { client: createOpencodeClient({ baseUrl: server.url, fetch: send as typeof fetch }) as Client, server };
}

export function proxyToOpencodeServer(request: Request, sandbox: Host, server: OpencodeServer): Promise<Response> {
  return sandbox.containerFetch(request, server.port);
}

/** For OpenCode's own page, which looks for its server where the parameter `url` says. */
export function proxyToOpencode(request: Request, sandbox: Host, server: OpencodeServer): Response | Promise<Response> {
  const url = new URL(request.url);
  const isPage = url.pathname === "/" || request.headers.get("accept")?.includes("text/html");
  if (request.method !== "GET" || !isPage || url.searchParams.has("url"))
    return proxyToOpencodeServer(request, sandbox, server);
  url.searchParams.set("url", url.origin);
  return Response.redirect(url.href, 302);
}
