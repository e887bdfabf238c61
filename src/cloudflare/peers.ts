// Calls between objects, over RPC.

import type { Assignment, Fleet, Idempotency } from "../contracts/fleet.ts";
import type { Peers } from "../contracts/peers.ts";
import type { ErrorBody } from "../protocol/errors.ts";
import { errorBody, messageOf, SandloftError } from "../protocol/errors.ts";
import { scoped } from "../protocol/tenancy.ts";
import type { ObjectRole } from "./address.ts";
import { AUDIT, CATALOG, HOLDERS, objectName, stubOf } from "./address.ts";
import { forEither, fromEither, listEither, valueFromEither } from "./first-release.ts";
import type { SandboxNamespace } from "./namespace.ts";
import { bindingsOf } from "./namespace.ts";

export interface PeerCall {
  role: ObjectRole["kind"];
  /** For an instance that was first reached by its raw ID, and so was not told. */
  objectName?: string;
  method: string;
  args: unknown[];
}

/** RPC would strip an error of its class, so it travels as a value. */
export type PeerReply = { value: unknown } | { error: ErrorBody };

export async function answerPeer(peer: object, call: PeerCall): Promise<PeerReply> {
  const { method, args } = fromEither(call);
  try {
    return { value: await Reflect.apply(Reflect.get(peer, method), peer, args) };
  } catch (error) {
    return { error: errorBody(error) };
  }
}

/** Turns the platform's failures to reach an object into ours. */
export async function reaching<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof SandloftError) throw error;
    if (error instanceof Error && "overloaded" in error && error.overloaded) {
      throw new SandloftError(
        "OVERLOADED",
        `The platform says that the object is overloaded (${error.message}). Send it less.`,
      );
    }
    const message = `The object was reset during this call (${messageOf(error)}). Check what the call did before you repeat it.`;
    throw new SandloftError("OPERATION_INTERRUPTED", message);
  }
}

/** An object's methods, with its errors rebuilt. */
export function reach<Peer extends object>(stub: unknown, role: PeerCall["role"], objectName?: string): Peer {
  const method =
    (name: string) =>
    async (...args: unknown[]): Promise<unknown> => {
      const object = stub as { sandloftPeer(call: PeerCall): Promise<PeerReply> };
      const reply = await reaching(() =>
        object.sandloftPeer({ role, objectName, ...forEither({ method: name, args }) }),
      );
      if ("error" in reply) throw SandloftError.from(reply.error);
      return valueFromEither(name, reply.value);
    };
  return new Proxy({} as Peer, { get: (_target, name) => method(String(name)) });
}

/** `own` holds the objects that names lead to. `of` finds the namespace of any object. */
export function peersIn(
  own: () => SandboxNamespace,
  tenant: () => string | undefined = () => undefined,
  of: (objectId: string) => SandboxNamespace = own,
): Peers {
  const ownStub = (name: string): DurableObjectStub => stubOf(own(), scoped(tenant(), name));
  return {
    of: (other) => peersIn(own, () => other, of),
    sandbox: (id, locationHint) =>
      reach(stubOf(own(), scoped(tenant(), id), locationHint), "sandbox", scoped(tenant(), id)),
    sandboxByObjectId(objectId) {
      const namespace = of(objectId);
      return reach(namespace.get(namespace.idFromString(objectId)), "sandbox");
    },
    objectIdOf: (id) => own().idFromName(scoped(tenant(), id)).toString(),
    template: (name) => reach(ownStub(objectName("template", name)), "template"),
    volume: (name) => reach(ownStub(objectName("volume", name)), "volume"),
    catalog: () => reach(ownStub(CATALOG), "catalog"),
    holders: () => reach(stubOf(own(), HOLDERS), "holders"),
    alias: (alias) => reach(stubOf(own(), alias), "alias"),
    key: (hash) => reach(stubOf(own(), objectName("key", hash)), "key"),
    audit: () => reach(stubOf(own(), AUDIT), "audit"),
  };
}

type RegistryStub = Fleet & { fetch(request: Request): Promise<Response> };

/** Release 0.1.0 reads the key alone, in the third place. */
export type AssignCall = [fit: string | undefined, fallback: string, key?: string, idempotency?: Idempotency];
type RegistryObject = Omit<RegistryStub, "assign"> & { assign(...call: AssignCall): Promise<Assignment> };

/** Nothing where only Sandbox is bound. A stub breaks with its object, so each call takes a new one. */
export function registryOf(env: unknown): RegistryStub | undefined {
  const namespace = bindingsOf(env).Registry as { getByName(name: string): RegistryObject } | undefined;
  if (!namespace) return undefined;
  const stub = (): RegistryObject => namespace.getByName("registry");
  return {
    fetch: (...args) => stub().fetch(...args),
    report: (...args) => stub().report(...args),
    reportStorage: (report) => stub().reportStorage(report),
    list: (query) => listEither(query, (both) => stub().list(both)),
    assign: (fit, fallback, idempotency) => stub().assign(fit, fallback, idempotency?.key, idempotency),
  };
}
