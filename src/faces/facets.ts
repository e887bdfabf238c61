import type { Facet } from "../contracts/host.ts";
import { E2B, e2bFacet } from "./e2b/facet.ts";

/** The faces that make sandboxes of their own, by the name in a sandbox's slot. */
export const FACETS: Record<string, Facet> = { [E2B]: e2bFacet };
