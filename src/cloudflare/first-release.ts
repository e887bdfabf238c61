// A deploy reaches objects up to five minutes after the Worker, one by one. So either end of a call may be of release
// 0.1.0, which called a copy a seed and knew one face, by name.

import type { Fleet, Listed, ListQuery } from "../contracts/fleet.ts";
import type { FaceSlot } from "../contracts/host.ts";
import type { Copy, Creation, FaceView } from "../contracts/peers.ts";
import type { Caller } from "../protocol/tokens.ts";

const FACE = "e2b";

interface Method {
  method: string;
  args: unknown[];
}

type FirstCreation = Creation & { seed?: Copy; e2b?: unknown };
type FirstView = Omit<FaceView, "tokens"> & Partial<FaceView> & { token?: string; trafficToken?: string };

/** A call as both releases read it. This one prefers `now`. */
export function forEither({ method, args }: Method): Method & { now?: Method } {
  const [first, second] = args;
  const { name, facts } = (first ?? {}) as Partial<FaceSlot>;
  const both = (was: string, ...given: unknown[]): Method & { now: Method } => ({
    method: was,
    args: given,
    now: { method, args },
  });
  if ((method === "create" || method === "createAsleep") && typeof first === "object") {
    const { copy, ...rest } = first as Creation;
    const creation: FirstCreation = {
      ...rest,
      seed: copy,
      e2b: rest.face?.name === FACE ? rest.face.facts : undefined,
    };
    return { method, args: args.with(0, creation) };
  }
  if (method === "copy") return both("seed", first);
  if (method === "describeFor" && first === FACE) return both("describeE2b");
  if (method === "keepFacts" && name === FACE) return both("updateE2b", facts);
  if (method === "forkFor" && name === FACE) return both("forkE2b", second, facts);
  return { method, args };
}

/** A call from either release. */
export function fromEither(call: Method & { now?: Method }): Method {
  const { method, args } = call.now ?? call;
  if (method === "seed") return { method: "copy", args };
  if ((method !== "create" && method !== "createAsleep") || typeof args[0] !== "object") return { method, args };
  const { seed, e2b, ...rest } = args[0] as FirstCreation;
  const face = rest.face ?? (e2b === undefined ? undefined : { name: FACE, facts: e2b });
  return { method, args: args.with(0, { ...rest, copy: seed, face }) };
}

export function valueFromEither(method: string, value: unknown): unknown {
  if (method !== "describeFor" || !value) return value;
  const { token, trafficToken, ...view } = value as FirstView;
  return { tokens: { owner: token, visitor: trafficToken }, ...view };
}

export function callerForEither(caller: Caller): Caller & { e2b?: boolean } {
  return { ...caller, e2b: caller.face === FACE || undefined };
}

/** Lists by way of a Registry of either release. */
export async function listEither(query: ListQuery, list: Fleet["list"]): ReturnType<Fleet["list"]> {
  const e2b = query.face && { templateID: query.face.group, startedAfter: query.createdFrom };
  const page = await list({ ...query, ...{ e2b } });
  const sandboxes = page.sandboxes.map(
    ({ e2b: first, ...listed }: Listed & { e2b?: { templateID: string; token: string } }) => {
      if (!first) return listed;
      const { token, ...facts } = first;
      return { ...listed, face: { name: FACE, group: facts.templateID, facts, token } };
    },
  );
  return { ...page, sandboxes };
}
