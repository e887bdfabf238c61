import type { SandboxNamespace } from "../../platform/namespace.ts";
import { namespaceOf } from "../../platform/namespace.ts";
import { type ErrorBody, errorBody, SandloftError } from "../../protocol/errors.ts";
import { shelfName } from "../address.ts";
import type { SandboxPeer } from "../core.ts";
import type { Vault } from "../vault.ts";
import type { Template } from "./template.ts";
import type { Volume } from "./volume.ts";

export interface Roles {
  sandbox: SandboxPeer;
  template: Template;
  volume: Volume;
}

export interface PeerCall {
  role: keyof Roles;
  method: string;
  args: unknown[];
}

/** RPC would strip an error of its class, so it travels as a value. */
export type PeerReply = { value: unknown } | { error: ErrorBody };

export async function answerPeer(roles: Roles, { role, method, args }: PeerCall): Promise<PeerReply> {
  try {
    return { value: await Reflect.apply(Reflect.get(roles[role], method), roles[role], args) };
  } catch (error) {
    return { error: errorBody(error) };
  }
}

/** An object's methods in one of its roles, with its errors rebuilt. */
export function reach<Role extends keyof Roles>(
  namespace: SandboxNamespace,
  id: DurableObjectId,
  role: Role,
  locationHint?: DurableObjectLocationHint | null,
): Roles[Role] {
  const stub = namespace.get(id, locationHint ? { locationHint } : undefined) as {
    sandloftPeer(call: PeerCall): Promise<PeerReply>;
  };
  const method =
    (name: string) =>
    async (...args: unknown[]): Promise<unknown> => {
      const reply = await stub.sandloftPeer({ role, method: name, args });
      if ("error" in reply) throw SandloftError.from(reply.error);
      return reply.value;
    };
  return new Proxy({} as Roles[Role], { get: (_target, name) => method(String(name)) });
}

/** The other objects of this object's own namespace. */
export class Peers {
  #found: SandboxNamespace | undefined;

  constructor(
    private readonly ctx: DurableObjectState,
    private readonly env: unknown,
  ) {}

  get ownId(): string {
    return this.ctx.id.toString();
  }

  sandbox(id: string, locationHint?: DurableObjectLocationHint | null): SandboxPeer {
    return reach(this.namespace, this.namespace.idFromName(id), "sandbox", locationHint);
  }

  sandboxByObjectId(objectId: string): SandboxPeer {
    return this.#reach("sandbox", this.namespace.idFromString(objectId));
  }

  template(name: string): Template {
    return this.#reach("template", this.namespace.idFromName(shelfName("template", name)));
  }

  volume(name: string): Volume {
    return this.#reach("volume", this.namespace.idFromName(shelfName("volume", name)));
  }

  volumeVault(name: string): Vault {
    const volume = this.volume(name);
    return {
      head: () => volume.head(),
      send: (...args) => volume.send(...args),
      receive: (frames, incoming) => volume.receive(frames, incoming, this.ownId),
    };
  }

  get namespace(): SandboxNamespace {
    this.#found ??= namespaceOf(this.ownId, this.env, this.ctx.exports);
    return this.#found;
  }

  #reach<Role extends keyof Roles>(role: Role, id: DurableObjectId): Roles[Role] {
    return reach(this.namespace, id, role);
  }
}
