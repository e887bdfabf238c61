// The caps and the monthly budgets: the deployment's, and each tenant's within it. A tenant is told no figure but its own.
import type { FleetConfig } from "../contracts/config.ts";
import type { ReportReply } from "../contracts/fleet.ts";
import type { TenantLimits } from "../protocol/tenants.ts";

type Refusal = NonNullable<ReportReply["refusal"]>;

/** How much of something there is for a sandbox, and what to say when there is none. */
export interface Room {
  left: number;
  refusal: Refusal;
}

export function deploymentPlaces({ maxRunning }: FleetConfig, running: number, isTenant: boolean): Room {
  const message = isTenant
    ? "There is no free place to run a sandbox just now. Try again."
    : `${maxRunning} sandboxes are running, which is the cap. Put one to sleep, or raise SANDLOFT_MAX_RUNNING.`;
  return { left: maxRunning - running, refusal: { code: "TOO_MANY_RUNNING", message } };
}

/** Whatever its own cap, a tenant leaves one place for the others. */
export function tenantPlaces({ maxRunning: all }: FleetConfig, { maxRunning }: TenantLimits, running: number): Room {
  const cap = Math.min(maxRunning ?? Math.ceil(all / 2), Math.max(1, all - 1));
  const message = `${cap} of this tenant's sandboxes are running, which is its cap. Put one to sleep, or ask for a higher "maxRunning".`;
  return { left: cap - running, refusal: { code: "TOO_MANY_RUNNING", message } };
}

export function deploymentBudget(budgetUsd: number, spentUsd: number, isTenant: boolean): Room {
  const message = isTenant
    ? "No sandbox can run just now, because of a limit that the operator has set. Saved files can still be read."
    : `The deployment has used its monthly budget of $${budgetUsd}. Saved files can still be read. Raise SANDLOFT_MONTHLY_BUDGET_USD to go on.`;
  return { left: budgetUsd - spentUsd, refusal: { code: "BUDGET_EXCEEDED", message } };
}

export function tenantBudget(budgetUsd: number, spentUsd: number): Room {
  const message = `This tenant has used its monthly budget of $${budgetUsd}. Saved files can still be read. Ask for a higher "monthlyBudgetUsd".`;
  return { left: budgetUsd - spentUsd, refusal: { code: "BUDGET_EXCEEDED", message } };
}
