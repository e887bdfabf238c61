import { type Command, InvalidArgumentError, Option } from "commander";
import { formatTime, formatUsd } from "../../protocol/format.ts";
import type { KeyScope } from "../../protocol/operation.ts";
import { KEY_SCOPES } from "../../protocol/operation.ts";
import type { TenantInfo, TenantLimits } from "../../protocol/tenants.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson, durationOf } from "../options.ts";
import { gathered, type Json, show, table } from "../print.ts";

type LimitFlags = Json & { maxRunning?: number | "none"; budget?: number | "none" };

function limit(text: string): number | "none" {
  if (text === "none") return text;
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number, or "none".');
}

function addLimits(command: Command): Command {
  return command
    .argument("<tenant>")
    .option("--max-running <count>", "how many of its sandboxes may run at once, or none", limit)
    .option("--budget <usd>", "what it may cost in a month, or none", limit);
}

function limitsOf({ maxRunning, budget }: LimitFlags): Partial<TenantLimits> {
  return { maxRunning: maxRunning === "none" ? null : maxRunning, monthlyBudgetUsd: budget === "none" ? null : budget };
}

function describe(tenants: TenantInfo[]): string {
  const rows = tenants.map(({ id, status, running, maxRunning, monthUsd, monthlyBudgetUsd }) => [
    id,
    status,
    running,
    maxRunning ?? "",
    formatUsd(monthUsd),
    monthlyBudgetUsd === null ? "" : formatUsd(monthlyBudgetUsd),
  ]);
  return table([["TENANT", "STATUS", "RUNNING", "CAP", "THIS MONTH", "BUDGET"], ...rows]);
}

export function addTenantCommands(program: Command, host: Host): void {
  const tenants = program.command("tenant").description("give each customer a namespace, keys and a bill");
  const command = (name: string, description: string): Command =>
    addJson(tenants.command(name)).description(description);

  addLimits(command("create", "create a tenant")).action(async (id: string, options: LimitFlags) =>
    show(options, await connect(host).createTenant(id, limitsOf(options)), (tenant) => describe([tenant])),
  );

  addLimits(command("set", "change a tenant's limits")).action(async (id: string, options: LimitFlags) =>
    show(options, await connect(host).updateTenant(id, limitsOf(options)), (tenant) => describe([tenant])),
  );

  command("ls", "list the tenants").action(async (options: Json) =>
    show(options, await gathered(connect(host).listTenants()), describe),
  );

  command("rm", "delete a tenant, with all its sandboxes, templates, volumes and keys")
    .argument("<tenant>")
    .action(async (id: string, options: Json) => {
      await connect(host).deleteTenant(id);
      show(options, { id }, () => `Tenant ${id} is being deleted.`);
    });

  command("key", "make a key for a tenant, and print it this once")
    .argument("<tenant>")
    .option("--name <name>", "what it is for")
    .addOption(new Option("--scope <scope...>", "all of them unless set").choices(KEY_SCOPES))
    .option("--expires-in <duration>", "such as 30d; never unless set")
    .action(async (id: string, options: Json & { name?: string; scope?: KeyScope[]; expiresIn?: string }) => {
      const asked = { name: options.name, scopes: options.scope, expiresIn: durationOf(options.expiresIn) };
      show(options, await connect(host).createKey(id, asked), ({ key }) => key);
    });

  command("keys", "list a tenant's keys")
    .argument("<tenant>")
    .action(async (id: string, options: Json) => {
      const keys = await gathered(connect(host).listKeys(id));
      const rows = keys.map(({ id, name = "", scopes, expiresAt }) => [
        id,
        name,
        scopes.join(","),
        expiresAt ? formatTime(expiresAt) : "never",
      ]);
      show(options, keys, () => table([["ID", "NAME", "SCOPES", "EXPIRES"], ...rows]));
    });

  command("revoke", "revoke a key")
    .argument("<tenant>")
    .argument("<key-id>", "as `tenant keys` lists it")
    .action(async (id: string, keyId: string, options: Json) => {
      await connect(host).revokeKey(id, keyId);
      show(options, { keyId }, () => "");
    });
}
