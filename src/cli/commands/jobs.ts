import type { Command } from "commander";
import { formatTime } from "../../protocol/format.ts";
import type { JobInfo } from "../../protocol/jobs.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addEnvOptions, addJson, type EnvOptions, envOf, seconds } from "../options.ts";
import { type Json, plain, show, table } from "../print.ts";
import { programOf, wordsAfterOptions } from "../remote-command.ts";

type StartFlags = Json & EnvOptions & { cwd?: string; user?: string; timeout?: number; name?: string };

function describe({ id, status, exitCode, reason, saveError }: JobInfo): string {
  const how =
    status === "exited"
      ? `exited with code ${exitCode}.`
      : status === "running"
        ? "is running."
        : `has ended. ${reason ?? ""}`;
  return plain(`Job ${id} ${how}${saveError ? ` Its files were not saved: ${saveError}` : ""}`.trim());
}

export function addJobCommands(program: Command, host: Host): void {
  const jobs = program
    .command("job")
    .enablePositionalOptions()
    .description("run commands that go on without you, and keep their sandbox awake");
  const command = (name: string, description: string): Command =>
    addJson(jobs.command(name)).description(description).argument("<id>", "the sandbox");

  addEnvOptions(command("start", "start a job, and print its name. `sandloft logs` shows its output"))
    .argument("<command...>")
    .option("--name <name>", "one is chosen unless set")
    .option("-C, --cwd <path>", "the directory to run in")
    .option("-u, --user <name>", "run as this user, not root")
    .option("-t, --timeout <duration>", "kill it after this long; an hour unless set", seconds)
    .passThroughOptions()
    .action(async (id: string, given: string[], options: StartFlags, self: Command) => {
      const words = wordsAfterOptions(self, given);
      const { name, cwd, user, timeout } = options;
      const input = {
        ...programOf(words),
        id: name,
        cwd,
        user,
        env: envOf(options),
        timeoutMs: timeout && Math.ceil(timeout * 1000),
      };
      show(options, await connect(host).sandbox(id).api.call("startJob", input), (job) => plain(job.id));
    });

  command("ls", "list the jobs, without waking the sandbox").action(async (id: string, options: Json) =>
    show(options, await connect(host).sandbox(id).listJobs(), (all) =>
      table([
        ["NAME", "STATUS", "CODE", "STARTED", "COMMAND"],
        ...all.map((job) => [
          job.id,
          job.status,
          job.exitCode ?? "",
          formatTime(job.startedAt),
          job.command.slice(0, 60),
        ]),
      ]),
    ),
  );

  command("wait", "wait for a job to end, and exit with its code, or with 255 if it has none")
    .argument("<job>")
    .action(async (id: string, name: string, options: Json) => {
      const job = await connect(host).sandbox(id).waitForJob(name);
      show(options, job, describe);
      process.exitCode = job.exitCode ?? 255;
    });

  command("cancel", "kill a job")
    .argument("<job>")
    .action(async (id: string, name: string, options: Json) =>
      show(options, await connect(host).sandbox(id).cancelJob(name), describe),
    );
}
