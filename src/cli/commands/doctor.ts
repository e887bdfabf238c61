import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import type { Command } from "commander";
import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { VERSION } from "../../protocol/wire.ts";
import { Sandloft } from "../../sdk/client.ts";
import { findTarget } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { type Json, show } from "../print.ts";

interface Finding {
  check: string;
  ok: boolean;
  /** Something to put right, which does not fail the run. */
  warning?: true;
  detail: string;
}

function warning(check: string, detail: string): Finding {
  return { check, ok: true, warning: true, detail };
}

/** What the Worker has to say of its own configuration. An older one has no such route. */
async function configWarnings(client: Sandloft): Promise<Finding[]> {
  try {
    const { warnings } = await client.api.call("getConfig", {});
    return warnings.map(({ check, message }) => warning(check, message));
  } catch (error) {
    if (error instanceof SandloftError && error.code === "ROUTE_NOT_FOUND") return [];
    return [warning("config", `The Worker's configuration could not be checked: ${messageOf(error)}`)];
  }
}

function line({ check, ok, warning, detail }: Finding): string {
  return `${warning ? "warn" : ok ? "ok  " : "FAIL"}  ${check.padEnd(9)}  ${detail}`;
}

/** Node cannot resolve *.localhost, though browsers can. */
function statusOf(address: string): Promise<number | undefined> {
  const url = new URL(address);
  const options = { headers: { host: url.host }, signal: AbortSignal.timeout(40_000), agent: false };
  if (url.hostname.endsWith(".localhost")) url.hostname = "localhost";
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, (response) =>
      resolve(response.resume().statusCode),
    )
      .on("error", reject)
      .end();
  });
}

/** Each check needs those before it, so the first failure ends the run. */
async function examine(host: Host, findings: Finding[]): Promise<void> {
  async function check<T>(
    name: string,
    work: () => T | Promise<T>,
    detail: (value: T) => string,
    remedy = "",
  ): Promise<T> {
    try {
      const value = await work();
      findings.push({ check: name, ok: true, detail: detail(value) });
      return value;
    } catch (error) {
      findings.push({ check: name, ok: false, detail: `${messageOf(Object(error).cause ?? error)} ${remedy}`.trim() });
      throw error;
    }
  }
  const target = await check(
    "address",
    () => findTarget(host),
    ({ url, source }) => `${url}, from ${source}`,
  );
  await check(
    "worker",
    async () => Object(await (await fetch(`${target.url.replace(/\/+$/, "")}/openapi.json`)).json()).info.version,
    (version) => `Sandloft ${version}${version === VERSION ? "" : `; this command is ${VERSION}`}`,
    "Is Sandloft running at that address?",
  );
  const client = new Sandloft(target);
  await check(
    "key",
    () => client.api.call("listTemplates", {}),
    () => "accepted",
  );
  findings.push(...(await configWarnings(client)));
  const began = Date.now();
  const sandbox = await check(
    "container",
    () => client.create({ destroyAfter: "5m" }),
    () => `started in ${Date.now() - began} ms`,
  );
  try {
    await check(
      "command",
      () => sandbox.exec("echo ok >file; uname -sm"),
      ({ stdout, stderr }) => (stdout || stderr).trim(),
    );
    const { events } = await sandbox.api.call("events", {});
    const shared = events.find(({ type }) => type === "shared-process-ids");
    if (shared) findings.push(warning("processes", shared.message));
    await check(
      "storage",
      () => sandbox.save(),
      ({ version }) => `saved version ${version}`,
    );
    const visit = async (): Promise<void> => {
      const { url } = await sandbox.exposePort(8000);
      // Nothing listens there, and only Sandloft would say so with this status.
      if ((await statusOf(url)) !== 502) throw new Error(`${url} did not reach the sandbox.`);
    };
    await check(
      "previews",
      visit,
      () => "a preview URL reaches the sandbox",
      "They need a wildcard DNS record and route; all else works without.",
    );
  } finally {
    await sandbox.destroy();
  }
}

export function addDoctor(program: Command, host: Host): void {
  addJson(program.command("doctor"))
    .description("check the address, the key, the configuration, a container, storage and previews")
    .action(async (options: Json) => {
      const findings: Finding[] = [];
      await examine(host, findings).catch((error) => {
        if (findings.every(({ ok }) => ok)) throw error;
        process.exitCode = 1;
      });
      show(options, findings, (all) => all.map(line).join("\n"));
    });
}
