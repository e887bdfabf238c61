// Types of errors that 0.x has, so that code which names them still compiles.

export type ContainerUnavailableReason = string;
export type ContainerUnavailableContext = { reason: ContainerUnavailableReason; retryable: boolean };
export type OperationInterruptedReason =
  "runtime_replaced" | "transport_disposed" | "sandbox_lifetime_changed" | "recovery_exhausted";
export type OperationInterruptedContext = { reason: OperationInterruptedReason; admitted: boolean; retryable: boolean };
export type RPCTransportErrorKind = string;
export type RPCTransportContext = { kind: RPCTransportErrorKind };
