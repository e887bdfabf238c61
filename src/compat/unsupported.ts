import { InterpreterBase } from "./interpreter.ts";
import { notSupported } from "./translate.ts";
import type * as U from "./unsupported-types.ts";

const NO_MOUNTS = (): Error =>
  notSupported("bucket mounts", 'Use "volumes" or "persist" for files that last, or createBackup() for R2.');
const NO_TUNNELS = (): Error => notSupported("tunnels", "Use exposePort() for a public URL.");
const NO_RULES = (): Error =>
  notSupported("outbound handlers or host lists", "To cut a sandbox off, set enableInternet = false.");

export const tunnels = {
  get: (_port: number, _options?: U.TunnelOptions): Promise<U.TunnelInfo> => Promise.reject(NO_TUNNELS()),
  list: (): Promise<U.TunnelInfo[]> => Promise.reject(NO_TUNNELS()),
  destroy: (_tunnel: number | U.TunnelInfo): Promise<void> => Promise.reject(NO_TUNNELS()),
};

/** The 0.x methods that Sandloft lacks. Each says so, and names the alternative. */
export class UnsupportedBase<Env = unknown> extends InterpreterBase<Env> {
  get tunnels(): typeof tunnels {
    return tunnels;
  }

  async mountBucket(_bucket: string, _mountPath: string, _options?: U.MountBucketOptions): Promise<void> {
    throw NO_MOUNTS();
  }

  async unmountBucket(_mountPath: string): Promise<void> {
    throw NO_MOUNTS();
  }
}

const OUTBOUND_METHODS = `setOutboundHandler setOutboundByHost setOutboundByHosts removeOutboundByHost setAllowedHosts
  setDeniedHosts allowHost denyHost removeAllowedHost removeDeniedHost`.split(/\s+/);
for (const name of OUTBOUND_METHODS) {
  Object.defineProperty(UnsupportedBase.prototype, name, { value: () => Promise.reject(NO_RULES()), writable: true });
}
