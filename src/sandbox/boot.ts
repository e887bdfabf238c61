import { encodeText, randomName } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { failedWith, messageOf } from "../protocol/errors.ts";
import { type OpenRequest, SYNC_PATH } from "../protocol/sync.ts";
import { SUBREAPER_VARIABLE, TOKEN_HASH_VARIABLE } from "../protocol/wire.ts";
import { type Ending, SNAPSHOT_LIFE_MS } from "./machine.ts";
import type { Parts } from "./parts.ts";
import type { SystemSnapshot } from "./record.ts";

/** Starts a container with a new token, and waits for its agent. */
async function startFrom(
  parts: Parts,
  snapshot: SystemSnapshot | undefined,
  signal: AbortSignal,
): Promise<{ ended: Promise<Ending> }> {
  const { records, machine, agent, host } = parts;
  const token = randomName(52);
  const options = host.startOptions();
  const own = { SANDBOX_ID: records.id, [TOKEN_HASH_VARIABLE]: hashOf(encodeText(token)), [SUBREAPER_VARIABLE]: "1" };
  const env = { ...options.env, ...own };
  const { sealed } = parts.egress;
  records.update({
    token,
    sealed,
    internet: options.enableInternet,
    enforced: undefined,
    socketAt: undefined,
    boot: records.current.boot + 1,
  });
  const boot = {
    ...records.settings,
    ...options,
    enableInternet: options.enableInternet && !sealed,
    env,
    snapshot: snapshot?.id,
  };
  const { answer, ended } = await machine.start(boot, (inner) => agent.status(inner), signal);
  // The first answer also waited for a connection, and perhaps for the container.
  const askedAt = Date.now();
  await parts.disk.tell(SYNC_PATH.status, {}, signal);
  records.update({ placementId: answer.placementId, location: { ...answer.place, roundTripMs: Date.now() - askedAt } });
  if (answer.sharesProcessIds) {
    const remedy = 'Add "containers_pid_namespace" to compatibility_flags in wrangler.toml.';
    parts.events.add("shared-process-ids", `The container can see and signal its host's processes. ${remedy}`);
  }
  return { ended };
}

/** Brings the container in line with the settings. The first time, that also lets calls in. */
export async function configure({ records, disk, egress }: Parts, first: boolean, signal: AbortSignal): Promise<void> {
  const { persist, volumes } = records.settings;
  const { e2b, id } = records.current;
  const env = {
    ...(e2b && { E2B_SANDBOX: "true", E2B_SANDBOX_ID: id, E2B_TEMPLATE_ID: e2b.templateID }),
    ...records.settings.env,
  };
  const roots = [...persist, ...volumes.map(({ path }) => path)];
  const request: OpenRequest = {
    first,
    env,
    roots,
    services: records.services.values(),
    egress: await egress.enforce(),
  };
  await disk.tell(SYNC_PATH.open, request, signal);
}

/** Starts from the best snapshot that still works, or else from the image, and restores the files. */
export async function boot(parts: Parts, signal: AbortSignal): Promise<{ ended: Promise<Ending> }> {
  const { records, machine, disk, events } = parts;
  const unusable: [kind: "rescue" | "system", cause: string][] = [];
  let used: "rescue" | "system" | undefined;
  let started: { ended: Promise<Ending> } | undefined;
  // A rescue is the only copy of its files, so it gets a second try.
  for (const kind of ["rescue", "rescue", "system"] as const) {
    const snapshot = records.current[kind];
    if (!snapshot || started) continue;
    try {
      if (kind === "system" && snapshot.image !== records.settings.image) throw new Error('"image" has changed since.');
      started = await startFrom(parts, snapshot, signal);
      used = kind;
      records.update({ [kind]: { ...snapshot, expiresAt: Date.now() + SNAPSHOT_LIFE_MS } });
    } catch (error) {
      // A busy platform says nothing about the snapshot.
      if (signal.aborted || failedWith(error, "CONTAINER_UNAVAILABLE")) throw error;
      await machine.stop();
      unusable.push([kind, messageOf(error)]);
    }
  }
  started ??= await startFrom(parts, undefined, signal);
  // Only now that something else has started is it known that the fault was the snapshot's.
  for (const [kind, cause] of new Map(unusable)) {
    if (kind === used) continue;
    const loss =
      kind === "rescue" ? "the changes that could not be saved are" : 'what was installed outside "persist" is';
    events.add("snapshot-missing", `The snapshot could not be used, so ${loss} gone: ${cause}`);
    records.update({ [kind]: undefined });
  }
  await disk.load(used === "rescue", signal);
  await configure(parts, true, signal);
  return started;
}
