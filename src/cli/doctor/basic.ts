// Whether there is a Sandloft at the address, and one sandbox works. Each check needs those before it.
import { failedWith } from "../../protocol/errors.ts";
import { VERSION } from "../../protocol/wire.ts";
import { Sandloft } from "../../sdk/client.ts";
import type { Target } from "../connection.ts";
import { type Report, rawError } from "./report.ts";
import { PREVIEW_REMEDY, visit } from "./visit.ts";

/** Gives a client, if the Worker takes the key. */
export async function checkWorker(target: Target, report: Report): Promise<Sandloft | undefined> {
  const describe = async (): Promise<string> => {
    const reply = await fetch(`${target.url.replace(/\/+$/, "")}/openapi.json`);
    const { version } = ((await reply.json()) as { info: { version: string } }).info;
    return `Sandloft ${version}${version === VERSION ? "" : `; this command is ${VERSION}`}`;
  };
  if (!(await report.check("worker", describe, "Is Sandloft running at that address?"))) return undefined;
  const client = new Sandloft(target);
  if (!(await report.check("key", () => client.api.call("listTemplates", {}).then(() => "accepted")))) return undefined;
  try {
    for (const { check, message } of (await client.api.call("getConfig", {})).warnings) report.warn(check, message);
  } catch (error) {
    // An older Worker has no such route.
    if (!failedWith(error, "ROUTE_NOT_FOUND")) report.warn("config", `It could not be checked: ${rawError(error)}`);
  }
  return client;
}

export async function checkSandbox(client: Sandloft, { url }: Target, report: Report): Promise<void> {
  const creating = client.create({ destroyAfter: "5m" });
  if (!(await report.check("container", () => creating.then(() => "started")))) return;
  const sandbox = await creating;
  const run = async (): Promise<string> => {
    const { stdout, stderr } = await sandbox.exec("echo ok >file; uname -sm");
    const shared = (await sandbox.api.call("events", {})).events.find(({ type }) => type === "shared-process-ids");
    if (shared) report.warn("processes", shared.message);
    return (stdout || stderr).trim();
  };
  const preview = async (): Promise<string> => {
    const exposed = await sandbox.exposePort(8000);
    // Nothing listens there, and only Sandloft would say so with this status.
    if ((await visit(exposed.url, url)).resume().statusCode !== 502)
      throw new Error(`${exposed.url} did not reach the sandbox.`);
    return "a preview URL reaches the sandbox";
  };
  const save = async (): Promise<string> => `saved version ${(await sandbox.save()).version}`;
  if ((await report.check("command", run)) && (await report.check("storage", save)))
    await report.check("previews", preview, PREVIEW_REMEDY);
  await sandbox.destroy();
}
