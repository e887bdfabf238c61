// What in a configuration would go wrong only once it is deployed.
import { describeNeed, NEEDS, NODE, PID_NAMESPACE } from "../../src/protocol/compatibility.ts";
import { isOn } from "../compatibility.ts";
import type { Config } from "../wrangler/config.ts";

export interface Review {
  /** These stop the deploy. */
  errors: string[];
  warnings: string[];
}

export const KEYS = ["SANDLOFT_API_KEY", "SANDLOFT_SECRETS_KEY"] as const;

/** Saving a large workspace hashes every chunk inside one invocation. */
const CPU_MS = 300_000;

function patternsOf({ route, routes = [] }: Config): string[] {
  return [...routes, ...(route ? [route] : [])].map((each) => (typeof each === "string" ? each : each.pattern));
}

export function previewDomainOf({ vars }: Config): string | undefined {
  return typeof vars.PREVIEW_HOSTNAME === "string" && vars.PREVIEW_HOSTNAME
    ? vars.PREVIEW_HOSTNAME.toLowerCase()
    : undefined;
}

function reviewPreviews(config: Config, { errors, warnings }: Review): void {
  const [domain, patterns] = [previewDomainOf(config), patternsOf(config)];
  if (patterns.length > 0 && !config.workers_dev && patterns.every((each) => each.startsWith("*"))) {
    errors.push(
      "With `routes`, workers.dev is off, and the API would have no address. Add `workers_dev = true` above any table.",
    );
  }
  if (!domain) return;
  if (/(^|\.)(localhost|workers\.dev)(:|$)|:\d+$/.test(domain)) {
    errors.push(
      `PREVIEW_HOSTNAME is ${domain}, which cannot serve deployed previews. Use a domain of yours on Cloudflare, or leave it out.`,
    );
  } else if (!patterns.some((each) => [`*.${domain}/*`, `*${domain}/*`].includes(each.replace(/^https?:\/\//, "")))) {
    warnings.push(
      `No route leads previews here. Add: routes = [{ pattern = "*.${domain}/*", zone_name = "${domain}" }]`,
    );
  }
}

export function review(config: Config): Review {
  const found: Review = { errors: [], warnings: [] };
  const { errors, warnings } = found;
  const flags = config.compatibility_flags;
  for (const need of NEEDS) {
    if (isOn(need, { date: config.compatibility_date, flags }) || (need === NODE && flags.includes("nodejs_compat_v2")))
      continue;
    (need === NODE || need === PID_NAMESPACE ? errors : warnings).push(describeNeed(need, flags));
  }
  const classes = (config.containers ?? []).map((each) => each.class_name);
  if (!config.durable_objects.bindings.some((binding) => classes.includes(binding.class_name))) {
    errors.push(
      "No class has both a [[containers]] entry and a [[durable_objects.bindings]] entry, so no sandbox could start.",
    );
  }
  for (const key of KEYS) {
    if (key in config.vars)
      errors.push(
        `${key} is under [vars], where anyone who reads the file has it. Take it out: it is made as a secret.`,
      );
  }
  if (!flags.includes("global_fetch_strictly_public")) {
    warnings.push(
      'Add "global_fetch_strictly_public" to compatibility_flags. Without it, a sandbox under a policy passes your zone\'s firewall by.',
    );
  }
  if (config.observability?.enabled && !config.observability.redact_query_string) {
    warnings.push("Add `redact_query_string = true` under [observability]. Without it, tokens in URLs are logged.");
  }
  if ((config.limits?.cpu_ms ?? 0) < CPU_MS)
    warnings.push(`Add \`cpu_ms = ${CPU_MS}\` under [limits]. Without it, a large save is cut short.`);
  if (!config.r2_buckets.some(({ binding }) => binding === "SANDLOFT_BUCKET")) {
    warnings.push(
      'Add [[r2_buckets]] with `binding = "SANDLOFT_BUCKET"`. Without it, storage costs 13 times as much and every fork is a copy. If this Worker had it before, bind the same bucket again.',
    );
  }
  reviewPreviews(config, found);
  return found;
}
