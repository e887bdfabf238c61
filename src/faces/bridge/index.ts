// `sandloft/bridge`: a Worker that serves the API of Cloudflare's sandbox bridge beside routes of your own.
import { serving } from "../../cloudflare/memory.ts";
import { bindingsOf } from "../../cloudflare/namespace.ts";
import { proxyToSandbox } from "../../cloudflare/previews.ts";
import { afterUpload } from "../../cloudflare/unread.ts";
import { shellWord } from "../../protocol/commands.ts";
import { WORKER } from "../../sandbox/accounting/audit.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { serveBridge } from "./routes.ts";

export { type PoolConfig, type PoolStats, WarmPool } from "./pool.ts";
export { resolveWorkspacePath } from "./routes.ts";

export interface BridgeConfig {
  /** The bindings' names. The bridge needs none for a pool. */
  bindings?: { sandbox?: string; warmPool?: string };
  /** "/v1" unless set. */
  apiRoutePrefix?: string;
  /** "/health" unless set. */
  healthRoute?: string;
}

export type WorkerHandlers<E> = Pick<ExportedHandler<E>, "fetch" | "scheduled">;

/** One literal word for a shell. */
export function shellQuote(word: string): string {
  return shellWord(word);
}

/**
 * The key is `SANDBOX_API_KEY` or `SANDLOFT_API_KEY`. With neither, every call is refused.
 *
 * @example
 * export default bridge({ fetch: () => new Response("OK") });
 */
export function bridge<E = unknown>(
  handlers: WorkerHandlers<E> = {},
  config: BridgeConfig = {},
): Required<WorkerHandlers<E>> {
  const { apiRoutePrefix = "/v1", healthRoute = "/health", bindings: { sandbox = "Sandbox" } = {} } = config;
  const ours = (given: E): Env => {
    const env = bindingsOf(given);
    const SANDLOFT_API_KEY = [env.SANDBOX_API_KEY, env.SANDLOFT_API_KEY].filter(Boolean).join();
    return { ...env, Sandbox: env[sandbox], SANDLOFT_API_KEY } as Env;
  };

  async function serve(request: Request, env: Env): Promise<Response | null> {
    const preview = env.Sandbox && (await proxyToSandbox(request, env));
    if (preview) return preview;
    if (new URL(request.url).pathname !== healthRoute)
      return serveBridge(request, env, apiRoutePrefix.replace(/\/$/, ""));
    if (env.Sandbox) return Response.json({ ok: true });
    return Response.json({ ok: false, errors: [`The Worker has no binding named ${sandbox}.`] }, { status: 503 });
  }

  return {
    async fetch(request, env, ctx) {
      const other = (): Response | Promise<Response> =>
        handlers.fetch?.(request, env, ctx) ?? new Response("Not Found", { status: 404 });
      return serving(async () => {
        const response = await serve(request, ours(env));
        return response ? afterUpload(request, response) : other();
      });
    },
    async scheduled(controller, env, ctx) {
      if (ours(env).Registry) await new Gateway(ours(env), WORKER).fleet.call("warmPool", {});
      else if (Number(bindingsOf(env).WARM_POOL_TARGET) > 0)
        console.warn("WARM_POOL_TARGET needs the Registry binding.");
      await handlers.scheduled?.(controller, env, ctx);
    },
  };
}
