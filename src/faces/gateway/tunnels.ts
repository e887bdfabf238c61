// The tunnels of `@cloudflare/sandbox` 0.x. Each is a preview, whose name holds what else a tunnel has.
import * as z from "zod";
import type { Preview } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { validate } from "../../protocol/operation.ts";
import { iso } from "../../protocol/time.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";

export interface TunnelOptions {
  /** A label. The host is a preview's, with or without it. */
  name?: string;
}
export interface QuickTunnelInfo {
  id: string;
  port: number;
  url: string;
  hostname: string;
  createdAt: string;
}
export type NamedTunnelInfo = QuickTunnelInfo & { name: string };
export type TunnelInfo = QuickTunnelInfo & TunnelOptions;

export interface Tunnels {
  /** Asking again gives the same one, and opens it again after a sleep. */
  get(port: number, options?: TunnelOptions): Promise<TunnelInfo>;
  list(): Promise<TunnelInfo[]>;
  destroy(tunnel: number | TunnelInfo): Promise<void>;
}

export const tunnelOptions = z.strictObject({
  name: z
    .string()
    .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "must be one DNS label, in lower case")
    .optional(),
});

function tunnelOf({ port, url, name: kept = "" }: Preview): TunnelInfo | undefined {
  const [, at, name] = /^tunnel (\d{1,13})(?: (.+))?$/.exec(kept) ?? [];
  if (at === undefined) return undefined;
  const { origin, hostname } = new URL(url);
  return { id: `tunnel-${port}-${at}`, port, url: origin, hostname, createdAt: iso(Number(at)), ...(name && { name }) };
}

export function tunnelsOf(api: SandboxApi): Tunnels {
  const previews = async (): Promise<Preview[]> => (await api.call("listPorts", { all: true })).ports;
  const previewOf = async (port: number): Promise<Preview | undefined> =>
    (await previews()).find((each) => each.port === port && tunnelOf(each));
  return {
    async get(port, options = {}) {
      const { name } = validate(tunnelOptions, options);
      const before = await previewOf(port);
      if (before && tunnelOf(before)?.name !== name) {
        throw new SandloftError(
          "VALIDATION_FAILED",
          `Port ${port} has a tunnel with other options. Destroy that first.`,
        );
      }
      const kept = before?.name ?? `tunnel ${Date.now()} ${name ?? ""}`.trim();
      return tunnelOf(await api.call("exposePort", { port, name: kept })) as TunnelInfo;
    },
    async list() {
      return (await previews()).flatMap((each) => {
        const tunnel = tunnelOf(each);
        return tunnel && (tunnel.name || !each.closed) ? [tunnel] : [];
      });
    },
    async destroy(tunnel) {
      const port = typeof tunnel === "number" ? tunnel : tunnel.port;
      if (await previewOf(port)) await api.call("unexposePort", { port });
    },
  };
}
