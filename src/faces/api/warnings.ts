import { configOf } from "../../cloudflare/config.ts";
import { secretProblem } from "../../fleet/webhooks.ts";
import { describeNeed, NEEDS } from "../../protocol/compatibility.ts";
import type { ConfigWarning } from "../../protocol/fleet.ts";

/** What is doubtful in the Worker's configuration, though it runs. */
export function configWarnings(env: unknown): ConfigWarning[] {
  const missing = NEEDS.filter(({ flag }) => Cloudflare.compatibilityFlags[flag] === false);
  const { webhook } = configOf(env).fleet;
  const message = webhook && secretProblem(webhook.secret);
  return [
    ...missing.map((need) => ({ check: "flags", message: describeNeed(need) })),
    ...(message ? [{ check: "webhook", message }] : []),
  ];
}
