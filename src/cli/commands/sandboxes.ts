import { type Command, Option } from "commander";
import type { SandboxInfo, State } from "../../protocol/control.ts";
import { failedWith, messageOf } from "../../protocol/errors.ts";
import { SORTS, type Sort } from "../../protocol/fleet.ts";
import { formatBytes, formatLabels, formatSeconds, formatTime, formatUsd } from "../../protocol/format.ts";
import type { Bill } from "../../protocol/usage.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, collect, pairs } from "../options.ts";
import { gathered, type Json, show, table } from "../print.ts";
import { addSettingOptions, type SettingOptions, settingsOf } from "../settings.ts";

type SetFlags = SettingOptions & Json & { unsetEnv?: string[]; unsetLabel?: string[] };

function describe(info: SandboxInfo): string {
  const when = (time: string | null): string => (time ? formatTime(time) : "never");
  return table([
    ["id", info.id],
    ["state", info.state],
    ["created", when(info.createdAt)],
    ...(info.state === "asleep" ? [] : [["sleeps", when(info.sleepAt)]]),
    ["destroyed", when(info.destroyAt)],
    ["machine", `${info.size}, image ${info.image ?? "default"}`],
    ["keeps", `${info.persist.join(", ") || "nothing"}: ${formatBytes(info.storedBytes)}, saved ${when(info.savedAt)}`],
    ...(info.saveError ? [["NOT SAVED", info.saveError]] : []),
    ["network", typeof info.network === "string" ? info.network : JSON.stringify(info.network)],
    ["budget", info.budgetUsd === null ? "none" : formatUsd(info.budgetUsd) + (info.overBudget ? ", USED UP" : "")],
    ...info.volumes.map(({ name, path }) => ["volume", `${name} at ${path}`]),
    ...info.mounts.map(({ bucket, path }) => ["mount", `${bucket} at ${path} ${info.mountErrors?.[path] ?? ""}`]),
    ["labels", formatLabels(info.labels, " ")],
  ]);
}

function describeBill({ items, costUsd, runningSeconds, note }: Bill): string {
  const rows = Object.entries(items).map(([name, item]) => [
    name,
    `${Number(item.quantity.toPrecision(3))} ${item.unit}`,
    formatUsd(item.costUsd),
  ]);
  return `${table([...rows, ["total", `${formatSeconds(runningSeconds)} running`, formatUsd(costUsd)]])}\n\n${note}`;
}

/** Tries every one, as rm does, and fails at the end if any did. */
async function forEach(ids: string[], options: Json, act: (id: string) => Promise<unknown>): Promise<void> {
  const results = await Promise.allSettled(ids.map(act));
  const failures = results.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
  show(
    options,
    ids.filter((_, i) => results[i]?.status === "fulfilled"),
    (done) => done.join("\n"),
  );
  if (failures.length > 0) throw new CliError([...new Set(failures)].join("\n"));
}

export function addSandboxCommands(program: Command, host: Host): void {
  const command = (name: string, description: string): Command =>
    addJson(program.command(name)).description(description);

  addSettingOptions(command("create", "create a sandbox, and print its ID"), "create")
    .argument("[id]", "one is chosen if you give none")
    .action(async (id: string | undefined, options: SettingOptions & Json) => {
      const sandbox = await connect(host).create({ ...settingsOf(options), id });
      show(options, await sandbox.info(), (info) => info.id);
    });

  addSettingOptions(
    command("set", "change a sandbox's settings. Variables and labels are added; any other is replaced"),
    "set",
  )
    .argument("<id>")
    .option("--unset-env <NAME>", "remove a variable (repeatable)", collect)
    .option("--unset-label <key>", "remove a label (repeatable)", collect)
    .action(async (id: string, options: SetFlags) => {
      const [sandbox, patch] = [connect(host).sandbox(id), settingsOf(options)];
      const present = await sandbox.info();
      const removed = { env: options.unsetEnv, labels: options.unsetLabel };
      for (const name of ["env", "labels"] as const) {
        const all = Object.entries({ ...present[name], ...patch[name] });
        if (patch[name] || removed[name])
          Object.assign(patch, { [name]: Object.fromEntries(all.filter(([key]) => !removed[name]?.includes(key))) });
      }
      if (Object.keys(patch).length === 0) throw new CliError("Give a setting to change. --help lists them.");
      show(options, await sandbox.update(patch), describe);
    });

  command("events", "what has happened to a sandbox, and why, even if it has been destroyed")
    .argument("<id>")
    .action(async (id: string, options: Json) => {
      const client = connect(host);
      const { events } = await client
        .sandbox(id)
        .api.call("events", {})
        .catch((error) => {
          if (!failedWith(error, "SANDBOX_NOT_FOUND")) throw error;
          return client.getDestroyed(id);
        });
      const rows = events.map(({ at, type, message }) => [at, type, message]);
      show(options, events, () => table([["WHEN", "EVENT", "WHY"], ...rows]));
    });

  command("ls", "list the sandboxes, without waking any; a running one's size and cost may be 5 minutes old")
    .option("--state <state>", "only running or asleep ones")
    .option("-l, --label <key=value>", "only those with this label (repeatable)", collect)
    .option("--search <text>", "only those with this in the ID or a label")
    .addOption(new Option("--sort <field>", "the newest first unless set").choices(SORTS))
    .option("-q, --quiet", "print only the IDs, and only those that the other commands would reach")
    .action(
      async (options: Json & { state?: State; label?: string[]; quiet?: boolean; search?: string; sort?: Sort }) => {
        const { search, sort } = options;
        const query = { state: options.state && [options.state], labels: pairs(options.label, "--label"), limit: 1000 };
        const all = await gathered(connect(host).list({ ...query, search, sort, own: options.quiet }));
        const hasTenants = all.some(({ tenant }) => tenant !== undefined);
        const rows = all.map((each) => [
          each.id,
          ...(hasTenants ? [each.tenant ?? ""] : []),
          each.overBudget ? "over budget" : each.state,
          formatTime(each.createdAt),
          formatBytes(each.storedBytes),
          formatUsd(each.costUsd),
          formatLabels(each.labels, " "),
        ]);
        const head = ["ID", ...(hasTenants ? ["TENANT"] : []), "STATE", "CREATED", "STORED", "COST", "LABELS"];
        show(options, all, () => (options.quiet ? all.map(({ id }) => id).join("\n") : table([head, ...rows])));
      },
    );

  command("info", "describe a sandbox, without waking it")
    .argument("<id>")
    .action(async (id: string, options: Json) => show(options, await connect(host).sandbox(id).info(), describe));

  command("upgrade", "move sandboxes to the present image. What is installed outside `persist` goes")
    .argument("<id...>")
    .action((ids: string[], options: Json) => forEach(ids, options, async (id) => connect(host).sandbox(id).upgrade()));

  command("sleep", "save sandboxes, and stop their containers")
    .argument("<id...>")
    .action((ids: string[], options: Json) => forEach(ids, options, async (id) => connect(host).sandbox(id).sleep()));

  command("rm", "destroy sandboxes, and all that they store")
    .argument("<id...>")
    .action((ids: string[], options: Json) => forEach(ids, options, async (id) => connect(host).sandbox(id).destroy()));

  command("usage", "what a sandbox, or the whole deployment, has cost")
    .argument("[id]")
    .option("--from <day>", "for the deployment: the first day, such as 2030-01-01 (30 days back unless set)")
    .option("--to <day>", "for the deployment: the last day")
    .option("--by <label>", "for the deployment: sum by this label's values, not by day")
    .action(async (id: string | undefined, options: Json & { from?: string; to?: string; by?: string }) => {
      const { from, to, by } = options;
      if (id && (from || to || by))
        throw new CliError("--from, --to and --by are for the whole deployment. Leave the ID out.");
      if (id) return show(options, await connect(host).sandbox(id).usage(), describeBill);
      show(options, await connect(host).usage({ from, to, label: by }), (usage) => {
        const groups = by
          ? usage.labels.map((each) => ({ ...each, name: each.value }))
          : usage.days.map((each) => ({ ...each, name: each.day }));
        const rows = groups.map(({ name, runningSeconds, costUsd }) => [
          name,
          formatSeconds(runningSeconds),
          formatUsd(costUsd),
        ]);
        return `${table([[by?.toUpperCase() ?? "DAY", "RUNNING", "COST"], ...rows])}\n\n${describeBill(usage)}`;
      });
    });
}
