// The archives of a build's COPY steps, from their upload until the build takes them into its recipe.
import { concat, readBounded } from "../../protocol/bytes.ts";
import { LIMITS, MiB } from "../../protocol/limits.ts";
import type { Env, Gateway } from "../gateway/gateway.ts";
import { E2bError } from "./errors.ts";
import { gatewayOfPass, passFor } from "./passes.ts";

const HOUR_MS = 3_600_000;
/** A row holds 2 MB. */
const PART_BYTES = MiB;
const INDEX = "e2b/upload/";

interface Upload {
  parts: number;
  /** After this, the next upload deletes it. */
  until: number;
}

const partKey = (hash: string, part: number): string => `e2b/part/${hash}/${part}`;

export function uploadsTooLarge(): E2bError {
  const remedy = "Fetch larger files in a RUN step, or put them in a volume.";
  return new E2bError(413, `A build can copy at most ${LIMITS.buildUploadBytes / MiB} MiB, as compressed. ${remedy}`);
}

export async function describeUpload(gateway: Gateway, origin: string, hash: string): Promise<object> {
  const upload = (await gateway.catalogPeer.note(INDEX + hash)) as Upload | undefined;
  const pass = await passFor(gateway, `upload ${hash}`, HOUR_MS);
  // It has to outlast the build's other uploads.
  return {
    present: (upload?.until ?? 0) > Date.now() + HOUR_MS,
    url: `${origin}/templates/uploads/${hash}?pass=${pass}`,
  };
}

export async function receiveUpload(request: Request, env: Env, hash: string): Promise<Response> {
  const pass = new URL(request.url).searchParams.get("pass") ?? undefined;
  const { catalogPeer } = await gatewayOfPass(env, request, pass, async () => `upload ${hash}`);
  const bound = { bytes: LIMITS.buildUploadBytes, error: uploadsTooLarge, keepRest: true };
  const bytes = await readBounded(request, { ...bound, room: ["request", 3] });
  const changes: Record<string, unknown> = {};
  for (const [old, { parts, until }] of (await catalogPeer.notes(INDEX)) as [string, Upload][]) {
    if (until > Date.now() && old !== hash) continue;
    changes[INDEX + old] = undefined;
    for (let part = 0; part < parts; part++) changes[partKey(old, part)] = undefined;
  }
  const parts = Math.ceil(bytes.length / PART_BYTES);
  for (let part = 0; part < parts; part++)
    changes[partKey(hash, part)] = bytes.slice(part * PART_BYTES, (part + 1) * PART_BYTES);
  await catalogPeer.writeNotes({
    ...changes,
    [INDEX + hash]: { parts, until: Date.now() + 3 * HOUR_MS } satisfies Upload,
  });
  return new Response(null);
}

export async function readUpload({ catalogPeer }: Gateway, hash: string): Promise<Uint8Array> {
  const { parts = 1 } = ((await catalogPeer.note(INDEX + hash)) ?? {}) as Partial<Upload>;
  const all = await Promise.all(Array.from({ length: parts }, (_, part) => catalogPeer.note(partKey(hash, part))));
  if (all.includes(undefined)) throw new E2bError(400, "The files of a COPY step have not been uploaded.");
  return concat(all as Uint8Array[]);
}
