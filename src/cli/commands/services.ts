import type { Command } from "commander";
import { ignoring } from "../../protocol/errors.ts";
import { type ServiceInfo, SURVIVE_MS } from "../../protocol/services.ts";
import type { SandboxHandle } from "../../sdk/handle.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { accessOption, addEnvOptions, addJson, collect, type EnvOptions, envOf, positive } from "../options.ts";
import { type Json, show, table } from "../print.ts";

interface StartFlags extends Json, EnvOptions {
  port?: number;
  access?: "link" | "private";
  cwd?: string;
  after?: string[];
  readyPort?: number;
  readyPath?: string;
  readyCommand?: string;
}

function rowOf({ name, status, restarts, exitCode, url }: ServiceInfo): (string | number)[] {
  return [name, status, restarts, exitCode ?? "", url ?? ""];
}

function describe({ name, status, url, exitCode }: ServiceInfo): string {
  if (status === "restarting" || status === "failing")
    return `Service ${name} is ${status}, after exit code ${exitCode}. \`sandloft logs\` shows its output.`;
  return `Service ${name} is ${status}.${url && status !== "stopped" ? ` ${url}` : ""}`;
}

/** Shows a service that has just been started, once it has had the time to fail. */
async function showStarted({ api }: SandboxHandle, service: ServiceInfo, options: Json): Promise<void> {
  const { process: id, status } = service;
  const isUp = status === "running" || status === "starting";
  const ended =
    isUp && (await api.call("waitForProcess", { id, timeoutMs: SURVIVE_MS }).catch(ignoring("PROCESS_READY_TIMEOUT")));
  show(options, ended ? { ...service, status: "restarting", exitCode: ended.process.exitCode } : service, describe);
  if (ended || status === "restarting" || status === "failing") process.exitCode = 1;
}

export function addServiceCommands(program: Command, host: Host): void {
  const services = program.command("service").description("keep commands running, across exits and sleeps");
  const command = (name: string, description: string): Command =>
    addJson(services.command(name)).description(description).argument("<id>", "the sandbox");

  addEnvOptions(command("start", "start or replace a service. `sandloft logs` shows its output"))
    .argument("<name>")
    .argument("<command>", "run by bash")
    .option("-p, --port <port>", "give this port a URL that wakes the sandbox", positive)
    .addOption(accessOption())
    .option("-C, --cwd <path>", "the directory to run in")
    .option("--after <service>", "start only once that one is ready (repeatable)", collect)
    .option("--ready-port <port>", "it is ready once this port accepts a connection", positive)
    .option("--ready-path <path>", "it is ready once a GET of this path succeeds")
    .option("--ready-command <command>", "it is ready once this exits with 0")
    .action(async (id: string, name: string, line: string, options: StartFlags) => {
      const { port, access, cwd, after, readyPort, readyPath, readyCommand } = options;
      const hasCheck = (readyPort ?? readyPath ?? readyCommand) !== undefined;
      const ready = hasCheck ? { port: readyPort, path: readyPath, command: readyCommand } : undefined;
      const spec = { name, command: line, port, access, cwd, after, ready, env: envOf(options) };
      const sandbox = connect(host).sandbox(id);
      await showStarted(sandbox, await sandbox.startService(spec), options);
    });

  command("ls", "list the services, without waking the sandbox").action(async (id: string, options: Json) => {
    const all = (await connect(host).sandbox(id).api.call("listServices", {})).services;
    show(options, all, () => table([["NAME", "STATUS", "RESTARTS", "LAST CODE", "URL"], ...all.map(rowOf)]));
  });

  command("stop", "stop a service until it is resumed")
    .argument("<name>")
    .action(async (id: string, name: string, options: Json) =>
      show(options, await connect(host).sandbox(id).stopService(name), describe),
    );

  command("resume", "start a service that was stopped")
    .argument("<name>")
    .action(async (id: string, name: string, options: Json) => {
      const sandbox = connect(host).sandbox(id);
      await showStarted(sandbox, await sandbox.resumeService(name), options);
    });

  command("rm", "stop a service for good, and revoke its URL")
    .argument("<name>")
    .action(async (id: string, name: string, options: Json) => {
      await connect(host).sandbox(id).api.call("deleteService", { name });
      show(options, { name }, () => "");
    });
}
