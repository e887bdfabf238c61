import * as z from "zod";
import { errorIn, messageOf, SandloftError } from "../protocol/errors.ts";
import { validate } from "../protocol/operation.ts";
import { tenantId } from "../protocol/tenancy.ts";
import { TENANT_HEADER } from "../protocol/wire.ts";
import { patientFetch } from "./fetching.ts";
import type { Fetch } from "./routes.ts";

export interface Connection {
  /** The Worker's address. Unless set: SANDLOFT_URL, or else http://localhost:8787. */
  url?: string;
  /** The API key, or a sandbox's token. Unless set: SANDLOFT_API_KEY. */
  apiKey?: string;
  /** With the operator's key: the tenant to act for. Unless set: SANDLOFT_TENANT. */
  tenant?: string | null;
  /** How many times to send a call again where that is safe. 3 unless set. */
  retries?: number;
  headers?: Record<string, string>;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** Refusals that come before anything has been done. */
const UNBEGUN = ["TOO_MANY_RUNNING", "CONTAINER_UNAVAILABLE"];
const FIRST_PAUSE_MS = 200;

/** Doing it twice is the same as doing it once. */
function isRepeatable(url: string, { method, headers }: RequestInit): boolean {
  const isConditional = new URL(url).searchParams.has("ifSha256");
  return method === "GET" || (method === "PUT" && !isConditional) || new Headers(headers).has("idempotency-key");
}

async function deservesRetry(response: Response, url: string, init: RequestInit): Promise<boolean> {
  if (response.status < 409 || response.status === 501) return false;
  const { code, context } =
    errorIn(
      await response
        .clone()
        .json()
        .catch(() => undefined),
    ) ?? {};
  if (code === "MEMORY_BUSY") return context?.retryable === true || isRepeatable(url, init);
  // With no code, the failure is of something on the way.
  const broke = code === undefined ? response.status >= 502 : code === "OPERATION_INTERRUPTED";
  return UNBEGUN.includes(code ?? "") || (broke && isRepeatable(url, init));
}

/** HTTP to a Sandloft Worker, with the key, and with retries only where nothing could happen twice. */
export class Transport {
  readonly url: string;
  readonly #apiKey: string;
  readonly tenant: string | undefined;
  readonly connection: Connection;

  constructor(connection: Connection) {
    this.connection = connection;
    const env: Record<string, string | undefined> = Object(globalThis).process?.env ?? {};
    this.url = (connection.url || env.SANDLOFT_URL || "http://localhost:8787").replace(/\/+$/, "");
    this.#apiKey = (connection.apiKey ?? env.SANDLOFT_API_KEY ?? "").split(",")[0]?.trim() ?? "";
    this.tenant = connection.tenant === undefined ? env.SANDLOFT_TENANT || undefined : (connection.tenant ?? undefined);
    if (this.tenant !== undefined) validate(z.object({ tenant: tenantId }), { tenant: this.tenant });
    const problem = !/^https?:\/\/[^\s/]/.test(this.url)
      ? `The URL must begin with http:// or https://, and "${this.url}" does not.`
      : !/^[ -~]+$/.test(this.#apiKey) && 'There is no usable API key. Pass "apiKey", or set SANDLOFT_API_KEY.';
    if (problem) throw new SandloftError("VALIDATION_FAILED", problem);
  }

  under(prefix: string): Fetch {
    return (path, init) => this.#send(this.url + prefix + path, init);
  }

  async #send(url: string, given: RequestInit): Promise<Response> {
    const { retries = 3, fetch: send = patientFetch } = this.connection;
    const headers = {
      ...this.connection.headers,
      ...(this.tenant && { [TENANT_HEADER]: this.tenant }),
      ...given.headers,
      authorization: `Bearer ${this.#apiKey}`,
    };
    const init = { ...given, headers } as RequestInit;
    for (let attempt = 0; ; attempt++) {
      const last = attempt >= retries || init.body instanceof ReadableStream;
      let pauseMs = FIRST_PAUSE_MS * 2 ** attempt * (0.5 + Math.random());
      try {
        const response = await send(url, init);
        if (last || !(await deservesRetry(response, url, init))) return response;
        pauseMs += Number(response.headers.get("retry-after")) * 1000 || 0;
        await response.body?.cancel();
      } catch (error) {
        if (last || !isRepeatable(url, init)) {
          const cause = Object(error).cause?.code ?? messageOf(Object(error).cause ?? error);
          throw new SandloftError("UNREACHABLE", `The call to ${this.url} got no answer (${cause}).`);
        }
      }
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
  }
}
