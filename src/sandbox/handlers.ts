// What the object does for each operation, whoever asks and however.
import type { codeOperations } from "../protocol/code.ts";
import type { ExecInput } from "../protocol/commands.ts";
import type { controlOperations } from "../protocol/control.ts";
import { toMs } from "../protocol/duration.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { historyOperations } from "../protocol/history.ts";
import type { Input, Operation } from "../protocol/operation.ts";
import { agentOperations, type Operations } from "../protocol/operations.ts";
import { mapTable, type Reply } from "../protocol/serve.ts";
import type { serviceOperations } from "../protocol/services.ts";
import { SCOPES } from "../protocol/tokens.ts";
import { verify } from "../store/verify.ts";
import type { Call } from "./call.ts";
import type { Core } from "./core.ts";
import { iso } from "./info.ts";
import { readSaved } from "./saved-files.ts";

export type Handler<O extends Operation> = (input: Input<O>, call: Call, core: Core) => Reply<O> | Promise<Reply<O>>;
type Handlers<T extends Record<string, Operation>> = { [Name in keyof T]: Handler<T[Name]> };

const control: Handlers<typeof controlOperations> = {
  info: (_input, _call, core) => core.info,
  async update(patch, _call, core) {
    await core.configuration.update(patch);
    return core.reported();
  },
  destroy: (_input, _call, core) => core.lifecycle.destroy(),
  save: (_input, _call, core) => core.history.save(),
  async sleep(_input, _call, core) {
    await core.lifecycle.sleep("It was asked to.");
    return core.reported();
  },
  async wake(_input, _call, core) {
    await core.wake();
    return core.reported();
  },
  events: (_input, _call, core) => ({ events: core.parts.events.list() }),
  exposePort(input, _call, core) {
    core.previews.check(input);
    return core.previews.expose(input);
  },
  listPorts: ({ hostname }, _call, core) => ({ ports: core.previews.list(hostname) }),
  unexposePort: ({ port }, _call, core) => core.previews.unexpose(port),
};

const history: Handlers<typeof historyOperations> = {
  createCheckpoint: ({ name, automatic }, _call, core) => core.history.checkpoint(automatic ? "exec" : "manual", name),
  listCheckpoints: (_input, _call, core) => ({ checkpoints: core.parts.records.store.checkpoints.list() }),
  deleteCheckpoint: ({ checkpoint }, _call, core) => core.history.deleteCheckpoint(checkpoint),
  restoreCheckpoint: ({ checkpoint }, _call, core) => core.history.restore(checkpoint),
  diff: ({ from, to }, call, core) => core.history.diff(from, to, call.passive),
  fork: ({ id, checkpoint, ...settings }, _call, core) => core.history.fork(id, checkpoint, settings),
  verify: (_input, _call, core) => verify(core.parts.records.store),
  refreshVolume: ({ name }, _call, core) => core.history.refreshVolume(name),
};

const code: Handlers<typeof codeOperations> = {
  runCode: (input, call, core) => core.contexts.run(input, call),
  createContext: (input, call, core) => core.contexts.create(input, call),
  listContexts: (_input, _call, core) => ({ contexts: core.contexts.list() }),
  restartContext: ({ id }, call, core) => core.contexts.restart(id, call),
  deleteContext: ({ id }, call, core) => core.contexts.delete(id, call),
};

const services: Handlers<typeof serviceOperations> = {
  startService: (input, _call, core) => core.services.start(input),
  listServices: async ({ hostname }, _call, core) => ({ services: await core.services.list(hostname) }),
  deleteService: ({ name }, _call, core) => core.services.delete(name),
};

function forwarding(
  operation: Operation,
  name: string,
): (input: object, call: Call, core: Core) => Response | Promise<Response> {
  return (input, call, core) => {
    if (operation.websocket && !call.headers.upgrade) {
      throw new SandloftError("UPGRADE_REQUIRED", "This route needs a WebSocket upgrade request.");
    }
    const saved = readSaved(core.parts.records, name, input, call.headers.range);
    if (saved && !call.passive) core.parts.activity.touch();
    const run = (): Promise<Response> => core.forwarder.forward(operation, input, call);
    return saved ?? (name === "exec" && (input as ExecInput).checkpoint ? core.history.around(run) : run());
  };
}

export const handlers: Handlers<Operations> = {
  ...control,
  ...history,
  ...code,
  ...services,
  ...mapTable(agentOperations, forwarding),
  usage: (_input, _call, core) => core.parts.meter.usage(),
  metrics: ({ last }, _call, core) => core.parts.meter.metrics(last),
  egressLog: (_input, _call, core) => ({ entries: core.parts.egress.list() }),
  createToken({ scopes = [...SCOPES], expiresIn = "1h" }, _call, core) {
    const expires = Date.now() + toMs(expiresIn);
    return { token: core.parts.tokens.mint({ scopes, expires }), scopes, expiresAt: iso(expires) };
  },
  revokeTokens: (_input, _call, core) => core.parts.tokens.revokeAll(),
};
