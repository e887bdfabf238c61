import type { ExecutionSession, Sandbox } from "./faces/compat/sandbox.ts";

export { type OutboundHandler, type OutboundHandlerContext, outboundParams } from "@cloudflare/containers";
export { proxyToSandbox } from "./cloudflare/previews.ts";
export { ContainerProxy } from "./cloudflare/proxy.ts";
export { Registry } from "./cloudflare/registry.ts";
export type { StopParams } from "./contracts/host.ts";
export { getTemplates, getVolumes, type Templates, type Volumes } from "./faces/compat/catalog.ts";
export * from "./faces/compat/errors.ts";
export { getFleet } from "./faces/compat/fleet.ts";
export { getSandbox, proxyTerminal } from "./faces/compat/get-sandbox.ts";
export { isExecResult, isProcess, isProcessStatus } from "./faces/compat/guards.ts";
export { CodeInterpreter } from "./faces/compat/interpreter.ts";
export type * from "./faces/compat/interpreter-types.ts";
export { type ExecutionSession, Sandbox } from "./faces/compat/sandbox.ts";
export {
  asyncIterableToSSEStream,
  collectFile,
  parseSSEStream,
  responseToAsyncIterable,
  streamFile,
} from "./faces/compat/streams.ts";
export { isDurableObjectCodeUpdateReset, isPlatformTransientError } from "./faces/compat/translate.ts";
export type * from "./faces/compat/types.ts";
export type * from "./faces/compat/unsupported-types.ts";
export type {
  BucketCredentials,
  BucketProvider,
  LocalMountBucketOptions,
  MountBucketOptions,
  RemoteMountBucketOptions,
} from "./faces/gateway/bucket-options.ts";
export type { NamedTunnelInfo, QuickTunnelInfo, TunnelInfo, TunnelOptions } from "./faces/gateway/tunnels.ts";
export type { AuditEntry, Destroyed } from "./protocol/audit.ts";
export type { TemplateInfo, VolumeInfo } from "./protocol/catalog.ts";
export type { SandboxEvent, SandboxInfo, SaveResult } from "./protocol/control.ts";
export type { Checkpoint, Diff, DiffPage, MergeOutcome, Verification } from "./protocol/history.ts";
export type { JobEvent, JobInfo } from "./protocol/jobs.ts";
export type { Mount } from "./protocol/mounts.ts";
export type { EgressEntry, Network } from "./protocol/network.ts";
export type { Recipe } from "./protocol/recipe.ts";
export type { SearchResult } from "./protocol/search.ts";
export type { ServiceInfo, ServiceSpec } from "./protocol/services.ts";
export type { Settings } from "./protocol/settings.ts";
export type { KeyInfo, TenantInfo } from "./protocol/tenants.ts";
export type { Metrics, SandboxUsage } from "./protocol/usage.ts";
export type { Fleet } from "./sdk/fleet.ts";

export type ISandbox = Omit<ExecutionSession, "id"> &
  Pick<Sandbox, "createSession" | "getSession" | "deleteSession" | "wsConnect">;

export interface SandboxEnv<S extends Rpc.DurableObjectBranded = Sandbox> {
  Sandbox: DurableObjectNamespace<S>;
}
