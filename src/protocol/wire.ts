/** The release, as in package.json and the Dockerfile. */
export const VERSION = "0.1.0";

/** Raised whenever an agent of the previous number could misread this release's object. */
export const PROTOCOL_VERSION = 1;

/** Unusual, so that users keep 3000 and 8080. */
export const AGENT_PORT = 47653;
export const AGENT_PATH = "/usr/local/bin/sandloft-agent";
export const WORKSPACE = "/workspace";

/** The container learns only the token's SHA-256, so no environment, snapshot or `docker inspect` reveals it. */
export const TOKEN_HASH_VARIABLE = "SANDLOFT_TOKEN_SHA256";

/** Has tini adopt orphans even where it is not process 1, so that the agent can still tell them from the host's. */
export const SUBREAPER_VARIABLE = "TINI_SUBREAPER";

/** The instance type, which nothing else tells a container, or the engine that runs it locally. */
export const SIZE_VARIABLE = "SANDLOFT_SIZE";

/** Holds the loader's JavaScript, in a container whose own agent is older than the Worker's. */
export const LOADER_VARIABLE = "SANDLOFT_LOADER";

/** With the operator's key: the tenant to act for. */
export const TENANT_HEADER = "x-sandloft-tenant";
export const REQUEST_ID_HEADER = "x-request-id";
/** Carries a token to a private preview, for an app that needs `Authorization` itself. */
export const PREVIEW_TOKEN_HEADER = "x-sandloft-preview-token";

export const HEADER = {
  token: "x-sandloft-token",
  protocol: "x-sandloft-protocol",
  /** A `Refusal`: why the agent has no answer to give. */
  refused: "x-sandloft-refused",
  /** A file body's length, since Bun sends a stream with no Content-Length. */
  length: "x-sandloft-length",
  /** The text that ends an upload of unknown length. workerd ends a body that broke off as if it were whole. */
  endMark: "x-sandloft-end-mark",
  /** Names one call, so that the agent begins it only once however often it is sent. */
  call: "x-sandloft-call",
  /** A `PortTarget`: the request is for a server of the user's. */
  target: "x-sandloft-target",
  /**
   * The real status of a reply that has no body, and is sent as a 200 with one byte. If the first reply on a
   * connection has no body, workerd keeps that connection for reuse and then breaks the next call on it.
   */
  empty: "x-sandloft-empty",
  /** From a caller that is only looking: a GET with this wakes no sandbox, and keeps none awake. */
  passive: "x-sandloft-passive",
  /** On a file: the agent counts its progress as traffic. An older one does not. */
  noted: "x-sandloft-noted",
  /** On a patch, which has no field for `lostChanges`. */
  lostChanges: "x-sandloft-lost-changes",
  /** That server gave no Content-Type. */
  untyped: "x-sandloft-untyped",
} as const;

/** A copy without the headers above, which neither a visitor nor a user's server may set or see. */
export function withoutOwnHeaders(from: Headers): Headers {
  const headers = new Headers(from);
  for (const name of Object.values(HEADER)) headers.delete(name);
  return headers;
}

/** A call is sent again only this soon after its first sending. The agent remembers it for much longer. */
export const RESEND_WITHIN_MS = 5000;

export type Refusal = "not-restored" | "stopping" | "repeated" | "not-listening" | "no-answer";

export const EVENT_STREAM = "text/event-stream";
export const BYTES = "application/octet-stream";
/** A buffered result as one line of JSON, then stdout, then stderr: no escaping, so no swelling in the object. */
export const RAW_RESULT = "application/vnd.sandloft.result";
