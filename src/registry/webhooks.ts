import { createHmac } from "node:crypto";
import { messageOf } from "../protocol/errors.ts";
import type { Report } from "../protocol/fleet.ts";
import type { Sql } from "./directory.ts";

export const WEBHOOKS_SCHEMA = [
  "CREATE TABLE outbox (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL, tries INTEGER NOT NULL, due_at INTEGER NOT NULL)",
  "CREATE INDEX outbox_by_due ON outbox (due_at)",
];

/** With the pause doubling from a second, the last try comes after about 18 hours. */
const TRIES = 17;
const BATCH = 20;
const ANSWER_MS = 10_000;

/** As the Standard Webhooks specification has it, so that its libraries can verify. */
function signature(secret: string, content: string): string {
  const key = secret.startsWith("whsec_") ? Buffer.from(secret.slice("whsec_".length), "base64") : Buffer.from(secret);
  return `v1,${createHmac("sha256", key).update(content).digest("base64")}`;
}

/** Lifecycle events on their way to the deployment's webhook. Each arrives at least once. */
export class Webhooks {
  constructor(private readonly sql: Sql) {}

  get nextAt(): number | undefined {
    return this.sql.exec<{ at: number | null }>("SELECT min(due_at) AS at FROM outbox").one().at ?? undefined;
  }

  enqueue({ incarnation, summary: { id, labels }, events }: Report): void {
    for (const { seq, type, at, message } of events) {
      const body = JSON.stringify({ type: `sandbox.${type}`, timestamp: at, data: { id, labels, message } });
      this.sql.exec(
        "INSERT OR IGNORE INTO outbox VALUES (NULL, ?, ?, 0, ?)",
        `msg_${incarnation}_${seq}`,
        body,
        Date.now(),
      );
    }
  }

  /** In order, while the receiver answers. */
  async deliver(url: string | undefined, secret = ""): Promise<void> {
    type Row = { id: string; body: string; tries: number };
    const due = this.sql.exec<Row>(
      "SELECT * FROM outbox WHERE due_at <= ? ORDER BY due_at, seq LIMIT ?",
      Date.now(),
      BATCH,
    );
    const giveUpAt = Date.now() + ANSWER_MS;
    for (const { id, body, tries } of due.toArray()) {
      if (Date.now() > giveUpAt) return;
      const failure = url && (await this.#post(url, secret, id, body));
      if (failure) console.error(JSON.stringify({ webhook: id, failure, triesLeft: TRIES - tries - 1 }));
      if (!failure || tries + 1 >= TRIES) this.sql.exec("DELETE FROM outbox WHERE id = ?", id);
      else
        this.sql.exec(
          "UPDATE outbox SET tries = tries + 1, due_at = ? WHERE id = ?",
          Date.now() + 1000 * 2 ** tries,
          id,
        );
    }
  }

  async #post(url: string, secret: string, id: string, body: string): Promise<string | undefined> {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const headers = {
      "content-type": "application/json",
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      "webhook-signature": signature(secret, `${id}.${timestamp}.${body}`),
    };
    try {
      const response = await fetch(url, {
        method: "POST",
        headers,
        body,
        redirect: "manual",
        signal: AbortSignal.timeout(ANSWER_MS),
      });
      await response.body?.cancel();
      return response.ok ? undefined : `status ${response.status}`;
    } catch (error) {
      // The URL may itself be a secret.
      return messageOf(error).replaceAll(url, "the webhook");
    }
  }
}
