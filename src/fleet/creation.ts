import type { Config } from "../contracts/config.ts";
import type { Fleet } from "../contracts/fleet.ts";
import type { Creation, Peers } from "../contracts/peers.ts";
import { encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { fitOf } from "../protocol/setting-effects.ts";
import { generatedId } from "../protocol/tenancy.ts";
import { keyReused } from "../sandbox/peer.ts";

/** The same for two bodies that differ only in the order of their fields. */
function digestOfBody(body: unknown): string {
  const sorted = (_key: string, value: unknown): unknown =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return hashOf(encodeText(JSON.stringify(body, sorted)));
}

/**
 * Creates and starts a sandbox, or takes one from the warm pool. With the same `repeat.key` and the same `repeat.body`,
 * it leads to the same sandbox.
 */
export async function createSandbox(
  { peers, fleet, config }: { peers: Peers; fleet: Fleet | undefined; config: Config },
  named: string | undefined,
  creation: Creation,
  repeat: { key: string | undefined; body: unknown },
): Promise<SandboxInfo> {
  const tenant = creation.by?.tenant;
  // A tenant's has two parts, and so equals none of the operator's, whatever its text.
  const hashed = (key: string): string =>
    (tenant === undefined ? "" : `${hashOf(encodeText(`${tenant}/${key}`))}/`) + hashOf(encodeText(key));
  const idempotency = repeat.key ? { key: hashed(repeat.key), body: digestOfBody(repeat.body) } : undefined;
  const { settings, from } = creation;
  const fallback = named ?? generatedId(tenant, idempotency?.key);
  // The pool's sandboxes have the operator's names, which an object cannot change.
  const plain =
    tenant === undefined &&
    named === undefined &&
    from === undefined &&
    !creation.filesOnly &&
    !settings.volumes?.length &&
    !settings.locationHint;
  const fit = plain && config.fleet.pool.size > 0 ? fitOf(settings) : undefined;
  const assigned = fit || idempotency ? await fleet?.assign(fit, fallback, idempotency) : undefined;
  if (assigned?.reused) throw keyReused();
  const keyed = { ...creation, idempotencyKey: idempotency?.key, requestDigest: idempotency?.body };
  return peers
    .of(tenant)
    .sandbox(assigned?.id ?? fallback, settings.locationHint)
    .create(keyed, assigned?.warm);
}
