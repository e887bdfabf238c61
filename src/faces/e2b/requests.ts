// What several of the control plane's routes ask in the same way.

import * as z from "zod";
import { openAliasOf } from "../../catalog/alias.ts";
import { nameBehind } from "../../cloudflare/previews.ts";
import { numeric } from "../../protocol/fields.ts";
import { idProblem } from "../../protocol/ids.ts";
import { validate } from "../../protocol/operation.ts";
import { isWithin } from "../../protocol/paths.ts";
import { DEFAULT_SETTINGS } from "../../protocol/settings.ts";
import { isTenantsId } from "../../protocol/tenancy.ts";
import type { Env, Gateway } from "../gateway/gateway.ts";
import { E2bError, unsupported } from "./errors.ts";
import type { E2bSandbox } from "./facet.ts";
import { E2B } from "./facet.ts";
import { HOME } from "./inside.ts";

/** A sandbox that was not made through this face does not exist for it. */
export async function lookUp(gateway: Gateway, id: string): Promise<E2bSandbox | undefined> {
  return idProblem(id) ? undefined : ((await gateway.peer(id).describeFor(E2B)) as E2bSandbox | undefined);
}

export async function findSandbox(gateway: Gateway, id: string): Promise<E2bSandbox> {
  const sandbox = await lookUp(gateway, id);
  if (sandbox) return sandbox;
  throw new E2bError(404, `sandbox "${id}" doesn't exist or you don't have access to it`);
}

export function refuseMemory(memory: boolean | null | undefined): void {
  if (memory)
    throw unsupported(
      "a snapshot of memory",
      'The disk is kept and processes are not: use mode "filesystem", or none.',
    );
}

export function pageSize(limit: string | undefined): number {
  return validate(z.object({ limit: numeric(z.int().min(1).max(100)).optional() }), { limit }).limit ?? 100;
}

/** The object behind an ID that came with no key and no token. */
export async function objectNameOf(env: Env, id: string): Promise<string> {
  return (isTenantsId(id) && (await nameBehind(openAliasOf(id), env.Sandbox))) || id;
}

export function withHome(roots = DEFAULT_SETTINGS.persist): string[] {
  return roots.some((root) => isWithin(HOME, root)) ? roots : [...roots.filter((root) => !isWithin(root, HOME)), HOME];
}
