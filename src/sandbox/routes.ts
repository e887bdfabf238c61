import { Hono } from "hono";
import { codeOperations } from "../protocol/code.ts";
import type { ExecInput } from "../protocol/commands.ts";
import { controlOperations, info } from "../protocol/control.ts";
import { toMs } from "../protocol/duration.ts";
import { SandloftError } from "../protocol/errors.ts";
import { historyOperations } from "../protocol/history.ts";
import { networkOperations } from "../protocol/network.ts";
import type { Operation } from "../protocol/operation.ts";
import { agentOperations } from "../protocol/operations.ts";
import { answerErrors, type Handler, type Handlers, isPassive, isUpgrade, serve } from "../protocol/serve.ts";
import { serviceOperations } from "../protocol/services.ts";
import { type Claims, SCOPES, tokenOperations } from "../protocol/tokens.ts";
import { usageOperations } from "../protocol/usage.ts";
import { verify } from "../store/verify.ts";
import { CALLER } from "./address.ts";
import type { Creation } from "./configuration.ts";
import type { Core } from "./core.ts";
import { iso } from "./info.ts";
import { notFound } from "./record.ts";
import { readSaved } from "./saved-files.ts";
import { requireScope } from "./tokens.ts";

export interface Bindings {
  core: Core;
  /** How to create the sandbox if there is none. Without it, that is a 404. */
  creation?: () => Creation;
  /** Of the request's token, if it came with one and not with the API key. */
  claims?: Claims;
}

/** Runs after the input has passed its schema, so that bad input creates nothing. */
async function existing({ core, creation }: Bindings): Promise<Core> {
  const { records } = core.parts;
  if (!records.live && creation) await core.configuration.create(creation());
  if (!records.live) throw notFound(records.id);
  return core;
}

const control: Handlers<typeof controlOperations, Core> = {
  info: (_input, _request, core) => core.info,
  async update(patch, _request, core) {
    await core.configuration.update(patch);
    return core.reported();
  },
  destroy: (_input, _request, core) => core.lifecycle.destroy(),
  save: (_input, _request, core) => core.history.save(),
  async sleep(_input, _request, core) {
    await core.lifecycle.sleep("It was asked to.");
    return core.reported();
  },
  async wake(_input, _request, core) {
    await core.wake();
    return core.reported();
  },
  events: (_input, _request, core) => ({ events: core.parts.events.list() }),
  exposePort(input, _request, core) {
    core.previews.check(input);
    return core.previews.expose(input);
  },
  listPorts: ({ hostname }, _request, core) => ({ ports: core.previews.list(hostname) }),
  unexposePort: ({ port }, _request, core) => core.previews.unexpose(port),
};

const history: Handlers<typeof historyOperations, Core> = {
  createCheckpoint: ({ name, automatic }, _request, core) =>
    core.history.checkpoint(automatic ? "exec" : "manual", name),
  listCheckpoints: (_input, _request, core) => ({ checkpoints: core.parts.records.store.checkpoints.list() }),
  deleteCheckpoint: ({ checkpoint }, _request, core) => core.history.deleteCheckpoint(checkpoint),
  restoreCheckpoint: ({ checkpoint }, _request, core) => core.history.restore(checkpoint),
  diff: ({ from, to }, request, core) => core.history.diff(from, to, isPassive(request)),
  fork: ({ id, checkpoint, ...settings }, _request, core) => core.history.fork(id, checkpoint, settings),
  verify: (_input, _request, core) => verify(core.parts.records.store),
  refreshVolume: ({ name }, _request, core) => core.history.refreshVolume(name),
};

const code: Handlers<typeof codeOperations, Core> = {
  runCode: (input, request, core) => core.contexts.run(input, request),
  createContext: (input, request, core) => core.contexts.create(input, request),
  listContexts: (_input, _request, core) => ({ contexts: core.contexts.list() }),
  restartContext: ({ id }, request, core) => core.contexts.restart(id, request),
  deleteContext: ({ id }, request, core) => core.contexts.delete(id, request),
};

const services: Handlers<typeof serviceOperations, Core> = {
  startService: (input, _request, core) => core.services.start(input),
  listServices: async ({ hostname }, _request, core) => ({ services: await core.services.list(hostname) }),
  deleteService: ({ name }, _request, core) => core.services.delete(name),
};

function forwarding(name: string, operation: Operation): Handler<Operation, Core> {
  return (input, request, core) => {
    if (operation.websocket && !isUpgrade(request)) {
      throw new SandloftError("UPGRADE_REQUIRED", "This route needs a WebSocket upgrade request.");
    }
    const saved = readSaved(core.parts.records, name, input, request);
    if (saved && !isPassive(request)) core.parts.activity.touch();
    const run = (): Promise<Response> => core.forwarder.forward(operation, input, request);
    return saved ?? (name === "exec" && (input as ExecInput).checkpoint ? core.history.around(run) : run());
  };
}

function mount<T extends Record<string, Operation>>(operations: T, handlers: Handlers<T, Core>): void {
  const guarded = Object.entries<Handler<Operation, Core>>(handlers as never).map(([name, handler]) => [
    name,
    async (input: never, request: Request, bindings: Bindings) => {
      if (!bindings.claims) return handler(input, request, await existing(bindings));
      requireScope(bindings.claims, name);
      const reply: unknown = await handler(input, request, await existing(bindings));
      // Variables often hold what a token's bearer is not meant to have.
      return (operations[name] as Operation).output === info ? { ...(reply as object), env: {} } : reply;
    },
  ]);
  serve(sandboxRoutes, operations, Object.fromEntries(guarded));
}

/** A sandbox's routes, as they stand under `/v1/sandboxes/:id`. */
export const sandboxRoutes = new Hono<{ Bindings: Bindings }>();
answerErrors(sandboxRoutes);
sandboxRoutes.use(({ env, req }, next) => {
  const { records, tokens } = env.core.parts;
  const caller = req.header(CALLER);
  const { token, e2b } = caller ? JSON.parse(caller) : ({} as Record<string, undefined>);
  if (e2b && !records.live?.e2b) throw notFound(records.id);
  if (token) env.claims = tokens.verify(token);
  if (!env.creation && !records.live) throw notFound(records.id);
  if (e2b && records.live?.state === "asleep")
    return env.core.parts.activity.during(() => env.core.lifecycle.ready()).then(next);
  return next();
});
mount(controlOperations, control);
mount(historyOperations, history);
mount(codeOperations, code);
mount(usageOperations, {
  usage: (_input, _request, core) => core.parts.meter.usage(),
  metrics: ({ last }, _request, core) => core.parts.meter.metrics(last),
});
mount(tokenOperations, {
  createToken({ scopes = [...SCOPES], expiresIn = "1h" }, _request, core) {
    const expires = Date.now() + toMs(expiresIn);
    return { token: core.parts.tokens.mint({ scopes, expires }), scopes, expiresAt: iso(expires) };
  },
  revokeTokens: (_input, _request, core) => core.parts.tokens.revokeAll(),
});
mount(serviceOperations, services);
mount(networkOperations, { egressLog: (_input, _request, core) => ({ entries: core.parts.egress.list() }) });
mount(
  agentOperations,
  Object.fromEntries(
    Object.entries(agentOperations).map(([name, operation]) => [name, forwarding(name, operation)]),
  ) as never,
);
