import type { Command } from "commander";
import type { CommandEvent, CommandOutput } from "../../protocol/commands.ts";
import { ignoring } from "../../protocol/errors.ts";
import type { JobEvent } from "../../protocol/jobs.ts";
import { nameOfProcess } from "../../protocol/services.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { SandboxHandle } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { type Json, plain, show } from "../print.ts";
import { relay } from "../remote-command.ts";

interface Source {
  name: string;
  /** What else it answers to. */
  id?: string;
  status: string;
  command: string;
  read(): Promise<CommandOutput>;
  /** Absent if nothing more can come. */
  follow?(): AsyncIterable<CommandEvent | JobEvent>;
}

/** It wakes nothing: a sleeper has no processes. */
async function sourcesIn(sandbox: SandboxHandle): Promise<Source[]> {
  const { api } = sandbox;
  const [jobs, services, processes] = await Promise.all([
    sandbox.listJobs(),
    api.call("listServices", {}).catch(ignoring("FORBIDDEN")),
    api.call("listProcesses", {}, { headers: { [HEADER.passive]: "1" } }).catch(ignoring("SANDBOX_ASLEEP")),
  ]);
  const others = new Map(processes?.processes.map((each) => [each.id, each]));
  const ofServices = (services?.services ?? []).map(({ name, process: id, status, command }): Source => {
    const follow = others.delete(id) ? () => sandbox.logs(id) : undefined;
    return { name, id, status, command, read: () => sandbox.serviceLogs(name), follow };
  });
  const ofProcesses = Array.from(others.values(), ({ id, status, command }): Source => {
    const read = (): Promise<CommandOutput> => api.call("processLogs", { id });
    return { name: nameOfProcess(id), id, status, command, read, follow: () => sandbox.logs(id) };
  });
  const ofJobs = jobs.map(
    ({ id, status, command }): Source => ({
      name: id,
      status,
      command,
      read: () => sandbox.jobLogs(id),
      follow: () => sandbox.followJob(id),
    }),
  );
  return [...ofServices, ...ofProcesses, ...ofJobs];
}

function choose(all: Source[], sandbox: string, name: string | undefined): Source {
  const listed = all.filter((each) => name || !each.name.startsWith("cli-"));
  const running = listed.filter(({ status }) => status === "running");
  const [chosen, another] = name
    ? listed.filter((each) => [each.name, each.id].includes(name))
    : running.length > 0
      ? running
      : listed;
  if (chosen && (name || !another)) return chosen;
  const listing = listed
    .map((each) => `\n  ${plain(each.name)}  (${each.status})  ${plain(each.command.slice(0, 60))}`)
    .join("");
  throw new CliError(
    listing ? `Name one of these:${listing}` : `Sandbox '${sandbox}' has no services, jobs or background processes.`,
  );
}

export function addLogs(program: Command, host: Host): void {
  addJson(program.command("logs"))
    .description("print the output of a service, a job or a background process, without waking the sandbox")
    .argument("<id>")
    .argument("[name]", "not needed if there is only one")
    .option("-f, --follow", "go on until it ends")
    .action(async (id: string, name: string | undefined, options: Json & { follow?: boolean }) => {
      const chosen = choose(await sourcesIn(connect(host).sandbox(id)), id, name);
      if (options.follow && chosen.follow) {
        for await (const event of chosen.follow()) {
          if (options.json) console.log(JSON.stringify(event));
          else if (event.type !== "end") await relay(event);
        }
        return;
      }
      const logs = await chosen.read();
      if (options.json) return show(options, logs, String);
      for (const type of ["stdout", "stderr"] as const)
        await relay({ type, data: logs[type], base64: logs[`${type}Base64`] });
    });
}
