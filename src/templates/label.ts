import type { Copy } from "../contracts/peers.ts";
import { secretsOf } from "../egress/secrets.ts";

/** A recipe, by its digest, with what it stands on. A build gives the same only while all three are the same. */
export interface Basis {
  digest: string;
  image: string;
  /** The version of the template that it builds on. */
  base?: string;
}

export interface Build extends Basis {
  version: number;
  /** Another begins when a reset of an object, or a lost container, cuts one short. */
  tries: number;
  /** The sandbox of the latest try. */
  builder?: string;
  error?: string;
}

/** What a template's object keeps beside its store. All but `build` and `builds` is of the latest good version. */
export interface Label extends Pick<Copy, "settings" | "system" | "services"> {
  createdAt: number;
  sandbox?: string;
  /** Every tenant may create from it. */
  shared?: true;
  leftOut?: string[];
  /** 1 unless set, and 0 before any build has succeeded. */
  version?: number;
  /** The store's version that has the files. The head unless set. */
  files?: number;
  /** Present if it has a recipe. Without `system`, that has to be built again before the template is used. */
  built?: Basis;
  /** The recipe's `from`. */
  from?: string;
  /** The latest build, while it runs or if it has failed. */
  build?: Build;
  /** How many there have been. */
  builds?: number;
}

export function isBuilding({ build }: Label): boolean {
  return build !== undefined && build.error === undefined;
}

export function isSameBasis(a: Basis | undefined, b: Basis): boolean {
  return a?.digest === b.digest && a.image === b.image && a.base === b.base;
}

/** It can give all that it promised. */
export function isWhole({ version, built, system }: Label): boolean {
  return version !== 0 && (built === undefined || system !== undefined);
}

/** What was taken from a sandbox may hold anything of that sandbox's, and a secret would work for whoever has the policy. */
export function whyNotShared({ built, settings }: Label): string | undefined {
  if (!built) return "it was not built from a recipe";
  return Object.keys(secretsOf(settings.network ?? "open")).length > 0 ? "its network policy has secrets" : undefined;
}
