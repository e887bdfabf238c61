import { mkdirSync } from "node:fs";
import type { Hono } from "hono";
import { streamOf } from "../../../src/protocol/bytes.ts";
import { messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import {
  type AgentStatus,
  type OpenRequest,
  type PortTarget,
  type SaveRequest,
  type Selection,
  SYNC_PATH,
} from "../../../src/protocol/sync.ts";
import type { Supervisor } from "../commands/supervisor.ts";
import type { Environment } from "../environment.ts";
import { type Gate, refusal } from "../gate.ts";
import { codeOf } from "../linux/libc.ts";
import { SHARES_PROCESS_IDS } from "../linux/processes.ts";
import { Sampler } from "../metrics.ts";
import { Pace } from "../pace.ts";
import { findListener } from "../ports/find.ts";
import { trafficIdleMs } from "../traffic.ts";
import { trustProxy } from "../trust.ts";
import { largestDirectories, scan } from "./scan.ts";
import { Trees } from "./trees.ts";

async function restoring<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof SandloftError) throw error;
    const remedy = codeOf(error) === "ENOSPC" ? ' Choose a larger "size".' : "";
    throw new SandloftError("RESTORE_FAILED", `The saved files could not be written: ${messageOf(error)}.${remedy}`);
  }
}

interface Controlled {
  gate: Gate;
  environment: Environment;
  supervisor: Supervisor;
}

/** The object is the only caller, so its requests are taken as they come. What it stored is not. */
export function serveSync(app: Hono<{ Bindings: object }>, { gate, environment, supervisor }: Controlled): void {
  const trees = new Trees();
  const sampler = new Sampler();
  const bodyOf = (request: Request): AsyncIterable<Uint8Array> => request.body ?? new Blob([]).stream();

  app.post(SYNC_PATH.status, () => {
    const variable = (name: string): string | null => process.env[`CLOUDFLARE_${name}`] ?? null;
    const status: AgentStatus = {
      opened: gate.opened,
      placementId: variable("PLACEMENT_ID"),
      place: { site: variable("LOCATION"), region: variable("REGION"), country: variable("COUNTRY_A2") },
      cpuSeconds: sampler.cpuSeconds,
      socketIdleMs: trafficIdleMs(),
      sharesProcessIds: SHARES_PROCESS_IDS,
    };
    return Response.json(status);
  });
  app.post(SYNC_PATH.plan, async ({ req }) => Response.json(await restoring(trees.plan(bodyOf(req.raw)))));
  app.post(SYNC_PATH.restore, async ({ req }) => {
    await restoring(trees.restore(bodyOf(req.raw), !gate.opened));
    return Response.json({});
  });
  app.post(SYNC_PATH.open, async ({ req }) => {
    const { env, roots, first, egress, services = [] } = await req.json<OpenRequest>();
    if (!first && !gate.opened) return refusal("not-restored");
    environment.set(env, egress && { ...(await trustProxy()), ...egress.placeholders });
    for (const root of roots) {
      try {
        mkdirSync(root, { recursive: true });
      } catch {
        // A kept path may be a file. Anything worse shows where the path is used.
      }
    }
    gate.open();
    await supervisor.keep(services);
    return Response.json({});
  });
  app.post(SYNC_PATH.metrics, () => Response.json(sampler.samples));
  app.post(SYNC_PATH.services, () => Response.json(supervisor.states));
  app.post(SYNC_PATH.save, async ({ req }) => {
    const request = await req.json<SaveRequest>();
    const parent = gate.opened ? trees.parentOf(request) : undefined;
    if (!parent) return refusal("not-restored");
    const abandoned = new AbortController();
    const frames = trees.save(
      parent,
      request,
      // A service that is between two runs will write again, with no call to say so.
      () => gate.report(Object.keys(supervisor.states).length > 0),
      AbortSignal.any([abandoned.signal, req.raw.signal]),
    );
    return new Response(streamOf(frames, () => abandoned.abort()));
  });
  app.post(SYNC_PATH.freeze, async () => {
    await gate.freeze();
    return Response.json({});
  });
  app.post(SYNC_PATH.thaw, () => {
    gate.thaw();
    return Response.json({});
  });
  app.post(SYNC_PATH.leaving, () => gate.whenLeaving.then(() => Response.json({})));
  app.post(SYNC_PATH.listening, async ({ req }) => {
    const { port, waitMs } = await req.json<PortTarget>();
    return (await findListener(port, waitMs, req.raw.signal)) ? Response.json({}) : refusal("not-listening");
  });
  app.post(SYNC_PATH.largest, async ({ req }) => {
    const selection = await req.json<Selection>();
    return Response.json(largestDirectories(await scan(selection, new Pace()), selection.roots));
  });
}
