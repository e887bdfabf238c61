// Types of the 0.x features that throw NOT_SUPPORTED, or of their errors, so that code which names them still compiles.

export type BucketProvider = "r2" | "s3" | "gcs";
export interface BucketCredentials {
  accessKeyId: string;
  secretAccessKey: string;
}
export interface LocalMountBucketOptions {
  localBucket: true;
  prefix?: string;
  readOnly?: boolean;
}
export interface RemoteMountBucketOptions extends Omit<LocalMountBucketOptions, "localBucket"> {
  endpoint?: string;
  provider?: BucketProvider;
  credentials?: BucketCredentials;
  credentialProxy?: boolean;
  s3fsOptions?: string[];
}
export type MountBucketOptions = LocalMountBucketOptions | RemoteMountBucketOptions;

export type ContainerUnavailableReason = string;
export type ContainerUnavailableContext = { reason: ContainerUnavailableReason; retryable: boolean };
export type OperationInterruptedReason =
  "runtime_replaced" | "transport_disposed" | "sandbox_lifetime_changed" | "recovery_exhausted";
export type OperationInterruptedContext = { reason: OperationInterruptedReason; admitted: boolean; retryable: boolean };
export type RPCTransportErrorKind = string;
export type RPCTransportContext = { kind: RPCTransportErrorKind };
