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

export const HEADER = {
  token: "x-sandloft-token",
  protocol: "x-sandloft-protocol",
  /** Set by the agent on a call that it did not begin, which is therefore safe to send again. */
  refused: "x-sandloft-refused",
  /** A file body's length, since Bun sends a stream with no Content-Length. */
  length: "x-sandloft-length",
} as const;

export type Refusal = "not-restored" | "stopping";

export const EVENT_STREAM = "text/event-stream";
export const BYTES = "application/octet-stream";
/** A buffered result as one line of JSON, then stdout, then stderr: no escaping, so no swelling in the object. */
export const RAW_RESULT = "application/vnd.sandloft.result";
