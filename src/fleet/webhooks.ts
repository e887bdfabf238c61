import { createHmac } from "node:crypto";
import type { Clock } from "../contracts/clock.ts";
import type { FleetConfig } from "../contracts/config.ts";
import type { Sql } from "../contracts/database.ts";
import type { SandboxReport } from "../contracts/fleet.ts";
import { messageOf } from "../protocol/errors.ts";
import { within } from "../protocol/waiting.ts";

/** With the pause doubling from a second, the last try comes after about 18 hours. */
const TRIES = 17;
const BATCH = 20;
const ANSWER_MS = 10_000;

const SECRET_PREFIX = "whsec_";

export type Post = (url: string, init: RequestInit) => Promise<Response>;

/** Why Standard Webhooks' libraries could not verify with this secret as it is, if they could not. */
export function secretProblem(secret: string): string | undefined {
  if (new RegExp(`^${SECRET_PREFIX}[A-Za-z0-9+/]+=*$`).test(secret)) return undefined;
  return `SANDLOFT_WEBHOOK_SECRET is not "${SECRET_PREFIX}" followed by base64, so Standard Webhooks' libraries will not verify with it as it is. Make one with: echo ${SECRET_PREFIX}$(openssl rand -base64 32)`;
}

/** As the Standard Webhooks specification has it. A secret without the prefix is itself the key. */
function signature(secret: string, content: string): string {
  const key = secret.startsWith(SECRET_PREFIX)
    ? Buffer.from(secret.slice(SECRET_PREFIX.length), "base64")
    : Buffer.from(secret);
  return `v1,${createHmac("sha256", key).update(content).digest("base64")}`;
}

/** Lifecycle events on their way to the deployment's webhook. Each arrives at least once. */
export class Webhooks {
  constructor(
    private readonly sql: Sql,
    private readonly clock: Clock,
    private readonly post: Post,
  ) {}

  get nextAt(): number | undefined {
    return this.sql.exec<{ at: number | null }>("SELECT min(due_at) AS at FROM outbox").one().at ?? undefined;
  }

  enqueue({ incarnation, summary: { id, tenant, labels }, events }: SandboxReport): void {
    for (const { seq, type, at, message, job } of events) {
      const body = JSON.stringify({
        type: `sandbox.${type}`,
        timestamp: at,
        data: { id, tenant, labels, message, job },
      });
      this.sql.exec(
        "INSERT OR IGNORE INTO outbox VALUES (NULL, ?, ?, 0, ?)",
        `msg_${incarnation}_${seq}`,
        body,
        this.clock.now(),
      );
    }
  }

  /** In order, while the receiver answers. */
  async deliver(webhook: FleetConfig["webhook"]): Promise<void> {
    type Row = { id: string; body: string; tries: number };
    const due = this.sql.exec<Row>(
      "SELECT * FROM outbox WHERE due_at <= ? ORDER BY due_at, seq LIMIT ?",
      this.clock.now(),
      BATCH,
    );
    const giveUpAt = this.clock.now() + ANSWER_MS;
    for (const { id, body, tries } of due.toArray()) {
      if (this.clock.now() > giveUpAt) return;
      const failure = webhook && (await this.#send(webhook.url, webhook.secret, id, body));
      if (failure) console.error(JSON.stringify({ webhook: id, failure, triesLeft: TRIES - tries - 1 }));
      if (!failure || tries + 1 >= TRIES) this.sql.exec("DELETE FROM outbox WHERE id = ?", id);
      else
        this.sql.exec(
          "UPDATE outbox SET tries = tries + 1, due_at = ? WHERE id = ?",
          this.clock.now() + 1000 * 2 ** tries,
          id,
        );
    }
  }

  async #send(url: string, secret: string, id: string, body: string): Promise<string | undefined> {
    const timestamp = String(Math.floor(this.clock.now() / 1000));
    const headers = {
      "content-type": "application/json",
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      "webhook-signature": signature(secret, `${id}.${timestamp}.${body}`),
    };
    try {
      const limit = { ms: ANSWER_MS, error: () => new Error(`No answer in ${ANSWER_MS / 1000} s.`) };
      const response = await within(this.clock, limit, (signal) =>
        this.post(url, { method: "POST", headers, body, redirect: "manual", signal }),
      );
      await response.body?.cancel();
      return response.ok ? undefined : `status ${response.status}`;
    } catch (error) {
      // The URL may itself be a secret.
      return messageOf(error).replaceAll(url, "the webhook");
    }
  }
}
