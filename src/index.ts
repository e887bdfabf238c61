import type { ExecutionSession } from "./compat/handles.ts";
import type { Sandbox } from "./compat/sandbox.ts";

export { type OutboundHandler, type OutboundHandlerContext, outboundParams } from "@cloudflare/containers";
export * from "./compat/errors.ts";
export { getSandbox, proxyTerminal } from "./compat/get-sandbox.ts";
export { isExecResult, isProcess, isProcessStatus } from "./compat/guards.ts";
export type { ExecutionSession } from "./compat/handles.ts";
export { CodeInterpreter } from "./compat/interpreter.ts";
export type * from "./compat/interpreter-types.ts";
export { Sandbox } from "./compat/sandbox.ts";
export { getTemplates, getVolumes, type Templates, type Volumes } from "./compat/shelves.ts";
export {
  asyncIterableToSSEStream,
  collectFile,
  parseSSEStream,
  responseToAsyncIterable,
  streamFile,
} from "./compat/streams.ts";
export { isDurableObjectCodeUpdateReset, isPlatformTransientError } from "./compat/translate.ts";
export type * from "./compat/types.ts";
export type * from "./compat/unsupported-types.ts";
export { ContainerProxy } from "./egress/proxy.ts";
export type { SandboxEvent, SandboxInfo, SaveResult } from "./protocol/control.ts";
export type { Checkpoint, Diff, Verification } from "./protocol/history.ts";
export type { EgressEntry, Network } from "./protocol/network.ts";
export type { ServiceInfo, ServiceSpec } from "./protocol/services.ts";
export type { Settings } from "./protocol/settings.ts";
export type { TemplateInfo, VolumeInfo } from "./protocol/shelves.ts";
export type { Metrics, SandboxUsage } from "./protocol/usage.ts";
export { Registry } from "./registry/registry.ts";
export { proxyToSandbox } from "./sandbox/address.ts";
export type { StopParams } from "./sandbox/host.ts";

export type ISandbox = Omit<ExecutionSession, "id"> &
  Pick<Sandbox, "createSession" | "getSession" | "deleteSession" | "wsConnect">;

export interface SandboxEnv<S extends Rpc.DurableObjectBranded = Sandbox> {
  Sandbox: DurableObjectNamespace<S>;
}
