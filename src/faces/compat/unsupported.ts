// The parts of 0.x that Sandloft lacks. Each says so, and names the alternative.
import { notSupported } from "./translate.ts";
import type * as U from "./unsupported-types.ts";

export const NO_MOUNTS = (): Error =>
  notSupported("bucket mounts", 'Use "volumes" or "persist" for files that last, or createBackup() for R2.');
const NO_TUNNELS = (): Error =>
  notSupported("tunnels", "Use exposePort() for a public URL, or connectTcp() for a raw connection.");

export const tunnels = {
  get: (_port: number, _options?: U.TunnelOptions): Promise<U.TunnelInfo> => Promise.reject(NO_TUNNELS()),
  list: (): Promise<U.TunnelInfo[]> => Promise.reject(NO_TUNNELS()),
  destroy: (_tunnel: number | U.TunnelInfo): Promise<void> => Promise.reject(NO_TUNNELS()),
};
