// `exec` with `checkpoint`: a command between a checkpoint and a save, with the difference added to its result.

import { concat, encodeText, streamOf } from "../../protocol/bytes.ts";
import type { Effects } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/errors.ts";
import { encodeEvent } from "../../protocol/sse.ts";
import { EVENT_STREAM, HEADER } from "../../protocol/wire.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Call } from "./call.ts";
import type { Diffs } from "./diffs.ts";
import type { History } from "./history.ts";

export async function withEffects(
  { history, diffs, runtime }: { history: History; diffs: Diffs; runtime: Runtime },
  call: Call,
  run: () => Promise<Response>,
): Promise<Response> {
  await runtime.ready(call);
  const { id } = await history.checkpointQuietly({ kind: "exec" }, call);
  const response = await run();
  if (!response.ok || !response.body) return response;
  // The command has run, so its result must arrive even if the save fails.
  const effects = (): Promise<Effects> =>
    diffs.paths({ from: id }, call).then(
      ({ lostChanges, counts: _, cursor: __, ...changes }) => ({ checkpoint: id, changes, lostChanges }),
      (error) => ({ checkpoint: id, changesError: messageOf(error), lostChanges: history.lostChanges }),
    );
  const reader = response.body.getReader();
  const isEvents = response.headers.get("content-type") === EVENT_STREAM;
  async function* body(): AsyncGenerator<Uint8Array> {
    // Both buffered forms begin with a JSON object. Splicing fields in saves parsing 24 MiB of output.
    let opening = isEvents ? undefined : encodeText(`${JSON.stringify(await effects()).slice(0, -1)},`);
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      yield opening ? concat([opening, next.value.subarray(1)]) : next.value;
      opening = undefined;
    }
    if (isEvents) yield encodeEvent({ type: "changes", ...(await effects()) });
  }
  const headers = new Headers(response.headers);
  for (const name of ["content-length", HEADER.length]) headers.delete(name);
  return new Response(
    streamOf(body(), () => void reader.cancel().catch(() => {})),
    { status: response.status, headers },
  );
}
