import { mkdirSync } from "node:fs";
import type { Hono } from "hono";
import type { FreezeRequest, Frozen, LogReply, LogRequest, Opened } from "../../../src/protocol/sync.ts";
import { type AgentStatus, type OpenRequest, type PortTarget, SYNC_PATH } from "../../../src/protocol/sync.ts";
import type { Buckets } from "../buckets/buckets.ts";
import { describeRunning } from "../commands/census.ts";
import type { Jobs } from "../commands/jobs.ts";
import { logAfter } from "../commands/logs.ts";
import type { Supervisor } from "../commands/supervisor.ts";
import type { Environment } from "../environment.ts";
import { type Gate, refusal } from "../gate.ts";
import { mendGuest } from "../guest.ts";
import type { Contexts } from "../kernels/contexts.ts";
import { SHARES_PROCESS_IDS } from "../linux/processes.ts";
import { Sampler } from "../metrics.ts";
import { findListener } from "../ports/find.ts";
import { trafficIdleMs } from "../traffic.ts";
import { trustProxy } from "../trust.ts";
import { diskName, nameDisk } from "./disk-name.ts";
import { Opening } from "./opening.ts";
import { Standstill } from "./standstill.ts";
import { serveTransfers } from "./transfers.ts";
import { Trees } from "./trees.ts";

interface Controlled {
  gate: Gate;
  environment: Environment;
  supervisor: Supervisor;
  jobs: Jobs;
  contexts: Contexts;
  buckets: Buckets;
  tokenHash: string;
}

/** The object is the only caller, so its requests are taken as they come. What it stored is not. */
export function serveSync(app: Hono<{ Bindings: object }>, controlled: Controlled): void {
  const { gate, environment, supervisor, jobs, contexts, buckets, tokenHash } = controlled;
  const run = crypto.randomUUID();
  const standstill = new Standstill(supervisor, gate.imageCommand);
  const trees = new Trees(standstill);
  const sampler = new Sampler();

  serveTransfers(app, trees, {
    get opened() {
      return gate.opened;
    },
    get wasWriting() {
      return gate.wasWriting;
    },
    // A service that is between two runs will write again, with no call to say so.
    condition: () => gate.report(Object.keys(supervisor.states).length > 0),
  });
  app.post(SYNC_PATH.status, () => {
    const variable = (name: string): string | null => process.env[`CLOUDFLARE_${name}`] ?? null;
    const status: AgentStatus = {
      opened: gate.opened,
      placementId: variable("PLACEMENT_ID"),
      place: { site: variable("LOCATION"), region: variable("REGION"), country: variable("COUNTRY_A2") },
      cpuSeconds: sampler.cpuSeconds,
      socketIdleMs: trafficIdleMs(),
      sharesProcessIds: SHARES_PROCESS_IDS,
      disk: gate.opened ? undefined : diskName(),
      run,
      catchesUp: true,
      progress: trees.progress,
    };
    return Response.json(status);
  });
  app.post(SYNC_PATH.open, async ({ req }) => {
    const request = await req.json<OpenRequest>();
    const { env, roots, first, noteOpening, egress, services = [], mounts = [], run: filled = run } = request;
    if (!gate.opened) {
      if (!first || filled !== run) return refusal("not-restored");
      nameDisk(tokenHash);
      mendGuest();
    }
    environment.set(env, egress && { ...(await trustProxy()), ...egress.placeholders });
    for (const root of roots) {
      try {
        mkdirSync(root, { recursive: true });
      } catch {
        // A kept path may be a file. Anything worse shows where the path is used.
      }
    }
    if (noteOpening && !gate.opened) trees.opening = await Opening.make(roots);
    const mountErrors = await buckets.keep(mounts);
    gate.open();
    await supervisor.keep(services);
    return Response.json({ mountErrors } satisfies Opened);
  });
  app.post(SYNC_PATH.unmount, async ({ req }) => {
    await buckets.release((await req.json<{ keep: string[] }>()).keep);
    return Response.json({});
  });
  app.post(SYNC_PATH.metrics, () => Response.json(sampler.samples));
  app.post(SYNC_PATH.services, () => Response.json(supervisor.states));
  app.post(SYNC_PATH.log, async ({ req }) => {
    const request = await req.json<LogRequest>();
    if (!gate.opened) return refusal("not-restored");
    if ("job" in request.of) return Response.json(await jobs.report(request.of.job, request));
    const log = supervisor.logOf(request.of.service);
    return Response.json({ log: log && logAfter(log, request.from) } satisfies LogReply);
  });

  let ended: string[] = [];
  app.post(SYNC_PATH.freeze, async ({ req }) => {
    const { variableBytes } = await req.json<FreezeRequest>();
    // Otherwise what an abandoned restore stopped could start by itself during the last save.
    await standstill.end();
    // An object that was reset asks again, when they have gone.
    if (!gate.frozen) ended = describeRunning();
    jobs.noteFreeze();
    await gate.freeze(() => contexts.keepVariables(variableBytes));
    return Response.json({ ended, unsent: await buckets.flush() } satisfies Frozen);
  });
  app.post(SYNC_PATH.variables, async ({ req }) => {
    const kept = contexts.get((await req.json<{ id: string }>()).id)?.kept;
    return new Response(kept?.read());
  });
  app.post(SYNC_PATH.thaw, async () => {
    gate.thaw();
    await standstill.end();
    return Response.json({});
  });
  app.post(SYNC_PATH.leaving, () => gate.whenLeaving.then(() => Response.json({})));
  app.post(SYNC_PATH.listening, async ({ req }) => {
    const { port, waitMs } = await req.json<PortTarget>();
    return (await findListener(port, waitMs, req.raw.signal)) ? Response.json({}) : refusal("not-listening");
  });
}
