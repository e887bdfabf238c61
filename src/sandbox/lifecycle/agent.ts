import type * as z from "zod";
import type { AgentRequest } from "../../contracts/machine.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { randomName, readBounded } from "../../protocol/bytes.ts";
import { KiB } from "../../protocol/limits.ts";
import { misbehaved, parseReply, readReply, succeeded } from "../../protocol/reply.ts";
import { type AgentStatus, agentStatus, SYNC_PATH } from "../../protocol/sync.ts";
import { HEADER, PROTOCOL_VERSION, RESEND_WITHIN_MS, type Refusal } from "../../protocol/wire.ts";
import { startOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";

/** The platform keeps connections for reuse, and may hand out one that has just closed. */
const RESENDS = 3;

/** The agent did not begin the call. */
export class Refused extends Error {
  constructor(readonly reason: Refusal) {
    super(`The agent refused the call: ${reason}.`);
  }
}

/** HTTP to this start's agent. A failure of the wire is thrown as the platform gave it. */
export class Agent {
  readonly #instance = randomName(8);
  #calls = 0;

  constructor(
    private readonly records: RecordView,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  async fetch(path: string, request: AgentRequest): Promise<Response> {
    const { machine, clock } = this.platform;
    const own = {
      [HEADER.token]: startOf(this.records.stored)?.token ?? "",
      [HEADER.call]: this.#instance + this.#calls++,
    };
    const send = (): Promise<Response> => this.#send(path, { ...request, headers: { ...request.headers, ...own } });
    const giveUpAt = clock.now() + RESEND_WITHIN_MS;
    try {
      return await send();
    } catch (error) {
      // If the agent of release 0.1.0 has restarted, a second opening would let calls onto its empty disk.
      const isBlind = path === SYNC_PATH.open && startOf(this.records.stored)?.run === undefined;
      let resends = request.body instanceof ReadableStream || isBlind ? 0 : RESENDS;
      for (
        let failure = error;
        machine.kindOf(failure) === "broken-connection" && resends-- > 0 && clock.now() < giveUpAt;
      ) {
        try {
          return await send();
        } catch (next) {
          failure = next;
        }
      }
      // Whatever became of the later tries, the first may have begun.
      throw error;
    }
  }

  async #send(path: string, request: AgentRequest): Promise<Response> {
    const response = await this.platform.machine.fetch(path, request);
    const protocol = response.headers.get(HEADER.protocol);
    const refusal = response.headers.get(HEADER.refused);
    const empty = response.headers.get(HEADER.empty);
    const ours = protocol === String(PROTOCOL_VERSION);
    if (ours && !refusal && !empty) return response;
    await readBounded(response, {
      bytes: 64 * KiB,
      error: () => misbehaved("sent too long a reply"),
      room: ["work", 1],
    });
    if (ours && refusal) throw new Refused(refusal as Refusal);
    if (ours) {
      const headers = new Headers(response.headers);
      headers.delete("content-length");
      return new Response(null, { status: Number(empty), headers });
    }
    throw misbehaved(
      `speaks protocol ${protocol?.slice(0, 20) ?? "none"}, and this release speaks ${PROTOCOL_VERSION}. Rebuild the image`,
    );
  }

  /** One of the object's own requests. Anything but success is thrown. */
  async post(path: string, body: object, signal?: AbortSignal): Promise<Response> {
    const response = await this.fetch(path, {
      method: "POST",
      body: body instanceof ReadableStream ? body : JSON.stringify(body),
      signal,
    });
    return succeeded(response);
  }

  /** Gives the reply unchecked. */
  async tell(path: string, body: object, signal?: AbortSignal): Promise<unknown> {
    return readReply(await this.post(path, body, signal));
  }

  async ask<T>(path: string, body: object, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T> {
    return parseReply(await this.post(path, body, signal), schema);
  }

  status(signal?: AbortSignal): Promise<AgentStatus> {
    return this.ask(SYNC_PATH.status, {}, agentStatus, signal);
  }
}
