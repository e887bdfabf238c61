// What Sandloft reads of wrangler's `unstable_DevEnv`, through which all the events of a dev session pass.

export interface DevConfig {
  entrypoint: string;
  projectRoot: string;
  build: { bundle: boolean; exports: string[]; custom?: { command?: string } };
  compatibilityDate?: string;
  compatibilityFlags?: string[];
  dev: { remote?: unknown; server?: { hostname?: string; port?: number; secure?: boolean } };
}

export interface ProxyData {
  userWorkerUrl: { hostname: string; port: string };
  userWorkerInnerUrlOverrides?: { protocol?: string; hostname?: string };
  liveReload?: boolean;
}

export type DevEvent =
  | { type: "configUpdate"; config: DevConfig }
  | { type: "bundleStart" | "reloadStart" }
  | { type: "reloadComplete"; proxyData: ProxyData };

export interface ProxyController {
  ready: { promise: Promise<{ url: URL }> };
  proxyWorkerOptions?: { log?: { info(message: string): void; logReady(message: string): void } };
  onConfigUpdate(event: { config: DevConfig }): void;
}

export interface DevEnv {
  proxy?: ProxyController;
  dispatch(event: DevEvent): void;
}
