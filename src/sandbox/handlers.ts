// What the object does for each operation, whoever asks and however.

import type { codeOperations } from "../protocol/code.ts";
import type { controlOperations, SandboxInfo } from "../protocol/control.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { historyOperations } from "../protocol/history.ts";
import type { jobOperations } from "../protocol/jobs.ts";
import type { Input, Operation } from "../protocol/operation.ts";

import type { Operations } from "../protocol/operations.ts";
import { agentOperations } from "../protocol/operations.ts";
import { blamingOldAgent, succeeded } from "../protocol/reply.ts";
import type { Reply } from "../protocol/serve.ts";
import { mapTable } from "../protocol/serve.ts";
import type { serviceOperations } from "../protocol/services.ts";
import { EVENT_STREAM } from "../protocol/wire.ts";
import { verify } from "../store/verify.ts";
import type { Call } from "./features/call.ts";
import { ARCHIVE_EXTENSIONS, named } from "./features/downloads.ts";
import { withEffects } from "./features/effects.ts";
import { isRead } from "./features/saved-files.ts";
import type { Wired } from "./wiring.ts";

type Handler<O extends Operation> = (input: Input<O>, call: Call, sandbox: Wired) => Reply<O> | Promise<Reply<O>>;
type Table<T extends Record<string, Operation>> = { [Name in keyof T]: Handler<T[Name]> };

/** The sandbox's info, once a listing would agree with it. */
export async function reported({ reporter, describe }: Wired): Promise<SandboxInfo> {
  await reporter.flush();
  return describe();
}

export const ON_REQUEST = { by: "caller", reason: "It was asked to." } as const;

const control: Table<typeof controlOperations> = {
  info: (_input, _call, { describe }) => describe(),
  async update(patch, _call, sandbox) {
    await sandbox.configuration.update(patch);
    return reported(sandbox);
  },
  destroy: (_input, _call, { lifecycle }) => lifecycle.destroy(ON_REQUEST),
  save: (_input, call, { history }) => history.save(call),
  async sleep(_input, _call, sandbox) {
    await sandbox.lifecycle.sleep(ON_REQUEST);
    return reported(sandbox);
  },
  async wake(_input, { signal }, sandbox) {
    sandbox.activity.touch();
    await sandbox.lifecycle.ready({ wake: true, signal });
    return reported(sandbox);
  },
  async upgrade(_input, { signal }, sandbox) {
    if (await sandbox.upkeep.leaveOldImage()) await sandbox.lifecycle.ready({ wake: true, signal });
    return reported(sandbox);
  },
  discardRescue: (_input, _call, { upkeep }) => upkeep.discardRescue(),
  events: (_input, _call, { events }) => ({ events: events.list() }),
  exposePort: (input, _call, { previews }) => previews.expose(input),
  listPorts: ({ hostname, all }, _call, { previews }) => ({ ports: previews.list(hostname, all) }),
  createLink: (input, { caller }, { previews }) => previews.link(input, caller?.expires),
  revokeLinks: ({ port }, _call, { privatePorts }) => privatePorts.revoke(port),
  unexposePort: ({ port }, _call, { previews }) => previews.unexpose(port),
};

const history: Table<typeof historyOperations> = {
  createCheckpoint: ({ name, note, automatic }, call, { history }) =>
    history.checkpoint({ kind: automatic ? "exec" : "manual", name, note }, call),
  listCheckpoints: (_input, _call, { records }) => ({ checkpoints: records.store.checkpoints.list() }),
  deleteCheckpoint: ({ checkpoint }, _call, { history }) => history.deleteCheckpoint(checkpoint),
  restoreCheckpoint: (input, call, { restores }) => restores.restore(input, call),
  diff: (input, call, { diffs }) => (input.format === "patch" ? diffs.patch(input, call) : diffs.paths(input, call)),
  merge: (input, call, { merges }) => merges.merge(input, call),
  fork: (input, call, { forks }) => forks.fork(input, call),
  export: async (_input, call, { exports, records }) => named(await exports.export(call), records.id, ".sandloft"),
  verify: (_input, _call, { records }) => verify(records.store),
  refreshVolume: ({ name }, _call, { attachments }) => attachments.refresh(name),
};

const code: Table<typeof codeOperations> = {
  runCode: (input, call, { contexts }) => contexts.run(input, call),
  createContext: (input, call, { contexts }) => contexts.create(input, call),
  listContexts: (_input, _call, { contexts }) => ({ contexts: contexts.list() }),
  restartContext: ({ id }, call, { contexts }) => contexts.restart(id, call),
  deleteContext: ({ id }, call, { contexts }) => contexts.delete(id, call),
};

const services: Table<typeof serviceOperations> = {
  startService: (input, _call, { services }) => services.start(input),
  listServices: async ({ hostname }, _call, { services }) => ({ services: await services.list(hostname) }),
  getService: ({ name, hostname, waitMs }, _call, { services }) => services.get(name, hostname, waitMs),
  serviceLogs: ({ name }, _call, { services }) => services.logs(name),
  stopService: ({ name }, _call, { services }) => services.setStopped(name, true),
  resumeService: ({ name }, _call, { services }) => services.setStopped(name, false),
  deleteService: ({ name }, _call, { services }) => services.delete(name),
};

const jobs: Table<typeof jobOperations> = {
  startJob: (input, call, { jobs }) => jobs.start(input, call),
  listJobs: (_input, _call, { jobs }) => ({ jobs: jobs.list() }),
  getJob: ({ id, waitMs }, _call, { jobs }) => jobs.get(id, waitMs),
  jobLogs: ({ id }, { headers }, { jobs }) =>
    headers.accept?.includes(EVENT_STREAM) ? jobs.follow(id) : jobs.logs(id),
  cancelJob: ({ id }, _call, { jobs }) => jobs.cancel(id),
};

function forwarding(
  operation: Operation,
  name: string,
): (input: object, call: Call, sandbox: Wired) => Promise<Response> {
  return async (input, call, { savedFiles, activity, forwarder }) => {
    if (operation.websocket && !call.headers.upgrade) {
      throw new SandloftError("UPGRADE_REQUIRED", "This route needs a WebSocket upgrade request.");
    }
    const saved = isRead(name) ? await savedFiles.read(name, input, call) : undefined;
    if (saved && !call.passive) activity.touch();
    return saved ?? forwarder.forward(operation, input, call);
  };
}

const forwarded = mapTable(agentOperations, forwarding);

export const handlers: Table<Operations> = {
  ...control,
  ...history,
  ...code,
  ...services,
  ...jobs,
  ...forwarded,
  readFile: async (input, ...rest) => named(await forwarded.readFile(input, ...rest), input.path),
  readArchive: async (input, ...rest) =>
    named(await forwarded.readArchive(input, ...rest), input.path, ARCHIVE_EXTENSIONS[input.compress ?? "none"]),
  search: async (...args) => succeeded(await forwarded.search(...args)).catch(blamingOldAgent),
  exec(input, call, { forwarder, history, diffs, lifecycle, jobs }) {
    const run = (): Promise<Response> =>
      input.jobAfterMs ? jobs.exec(input, call) : forwarder.forward(agentOperations.exec, input, call);
    return input.checkpoint ? withEffects({ history, diffs, runtime: lifecycle }, call, run) : run();
  },
  usage: (_input, _call, { usage }) => usage.bill(),
  metrics: ({ last }, _call, { usage }) => usage.metrics(last),
  egressLog: (_input, _call, { egressLog }) => ({ entries: egressLog.list() }),
  mount: (input, call, { mounts }) => mounts.add(input, call),
  unmount: ({ path }, _call, { mounts }) => mounts.remove(path),
  openSsh: ({ publicKey }, call, { ssh }) => ssh.open(publicKey, call),
  createToken: ({ scopes, expiresIn = "1h" }, { caller }, { tokens }) => tokens.create(scopes, expiresIn, caller),
  revokeTokens: (_input, _call, { tokens }) => tokens.revokeAll(),
};
