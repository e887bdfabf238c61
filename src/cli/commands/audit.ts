import type { Command } from "commander";
import type { AuditEntry } from "../../protocol/audit.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson, positive } from "../options.ts";
import { type Json, show, table } from "../print.ts";

function rowOf({ at, keyId, tenant, sandbox, operation, error, detail }: AuditEntry): string[] {
  return [
    at,
    keyId,
    tenant ?? "",
    sandbox ?? "",
    error ? `${operation} (${error})` : operation,
    JSON.stringify(detail),
  ];
}

export function addAudit(program: Command, host: Host): void {
  addJson(program.command("audit"))
    .description("show which key or token did what, newest first")
    .argument("[id]", "only to this sandbox, which need not exist any more")
    .option("--key <key-id>", "only by this key or token")
    .option("-n, --limit <count>", "how many entries", positive, 50)
    .action(async (sandbox: string | undefined, options: Json & { key?: string; limit: number }) => {
      const entries: AuditEntry[] = [];
      for await (const entry of connect(host).audit({
        sandbox,
        keyId: options.key,
        limit: Math.min(options.limit, 1000),
      })) {
        if (entries.push(entry) === options.limit) break;
      }
      show(options, entries, () =>
        table([["AT", "BY", "TENANT", "SANDBOX", "OPERATION", "DETAIL"], ...entries.map(rowOf)]),
      );
    });
}
