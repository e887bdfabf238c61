import { encodeText, randomName } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { type OpenRequest, SYNC_PATH } from "../protocol/sync.ts";
import { TOKEN_HASH_VARIABLE } from "../protocol/wire.ts";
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
  const env = { ...options.env, SANDBOX_ID: records.id, [TOKEN_HASH_VARIABLE]: hashOf(encodeText(token)) };
  const { sealed } = parts.egress;
  records.update({ token, sealed, tunnelAt: undefined, boot: records.current.boot + 1 });
  const boot = {
    ...records.settings,
    ...options,
    enableInternet: options.enableInternet && !sealed,
    env,
    snapshot: snapshot?.id,
  };
  const { answer, ended } = await machine.start(boot, (inner) => agent.status(inner), signal);
  records.update({ placementId: answer.placementId });
  return { ended };
}

/** Brings the container in line with the settings. The first time, that also lets calls in. */
export async function configure({ records, disk, egress }: Parts, first: boolean, signal: AbortSignal): Promise<void> {
  const { env, persist, volumes } = records.settings;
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
  for (const kind of ["rescue", "system"] as const) {
    const snapshot = records.current[kind];
    if (!snapshot) continue;
    let started: { ended: Promise<Ending> };
    try {
      if (kind === "system" && snapshot.image !== records.settings.image) throw new Error('"image" has changed since.');
      started = await startFrom(parts, snapshot, signal);
    } catch (error) {
      // A busy platform says nothing about the snapshot.
      if (signal.aborted || (error instanceof SandloftError && error.code === "CONTAINER_UNAVAILABLE")) throw error;
      await machine.stop();
      const loss =
        kind === "rescue" ? "the changes that could not be saved are" : 'what was installed outside "persist" is';
      events.add("snapshot-missing", `The snapshot could not be used, so ${loss} gone: ${messageOf(error)}`);
      records.update({ [kind]: undefined });
      continue;
    }
    records.update({ [kind]: { ...snapshot, expiresAt: Date.now() + SNAPSHOT_LIFE_MS } });
    await disk.load(kind === "rescue", signal);
    await configure(parts, true, signal);
    return started;
  }
  const started = await startFrom(parts, undefined, signal);
  await disk.load(false, signal);
  await configure(parts, true, signal);
  return started;
}
