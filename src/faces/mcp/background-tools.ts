import * as z from "zod";
import { failedWith, ignoring, SandloftError } from "../../protocol/errors.ts";
import type { JobInfo } from "../../protocol/jobs.ts";
import { type ServiceInfo, SURVIVE_MS } from "../../protocol/services.ts";
import { changesBetween, fitOutput, joined } from "./output.ts";
import { PATIENCE_SECONDS } from "./run-tools.ts";
import { marksIn } from "./steps.ts";
import { failure, fromShell, structured, type Tool, type Turn, tool } from "./tool.ts";

const LISTEN_MS = 30_000;

const name = z.string().describe("A job's ID, or a service's name.");

/** A job that has ended gives way to a service of its name. Says which there are, if it is neither. */
async function find({ api }: Turn, name: string): Promise<{ job?: JobInfo; service?: ServiceInfo }> {
  const { jobs } = await api.call("listJobs", {});
  const job = jobs.find(({ id }) => id === name);
  if (job?.status === "running") return { job };
  const { services = [] } = (await api.call("listServices", {}).catch(ignoring("FORBIDDEN"))) ?? {};
  const service = services.find((each) => each.name === name);
  if (service) return { service };
  if (job) return { job };
  const known = [...jobs.slice(-10).map(({ id }) => id), ...services.map((each) => each.name)];
  throw new SandloftError(
    "JOB_NOT_FOUND",
    `There is no job or service '${name}'. There ${known.length > 0 ? `are: ${known.join(", ")}` : "are none"}.`,
  );
}

async function describeEnd(turn: Turn, { id, status, exitCode, reason, saveError }: JobInfo): Promise<string> {
  if (status === "running") return "[Still running. Call follow_job again to wait longer.]";
  const marks = (await marksIn(turn).catch(ignoring("FORBIDDEN"))) ?? [];
  const start = marks.find(({ job }) => job === id)?.id;
  const end = marks.find(({ after }) => after !== undefined && after === start)?.id;
  const changes = await changesBetween(turn.api, start, end);
  return joined(
    status === "exited" ? `[exit code ${exitCode}]` : `[${status}: ${reason}]`,
    saveError && `[Its files could not be saved: ${saveError}]`,
    changes && `[files changed since checkpoint ${start}]\n${changes}`,
  );
}

export const backgroundTools: Record<string, Tool> = {
  start_service: tool({
    title: "Start a service",
    description:
      "Start a long-running command, such as a dev server, and keep it running, across sleeps too. With a port, it waits for that port and gives a URL that anyone who has it can open. The same name replaces a service.",
    effect: "runs",
    input: {
      name: z.string(),
      command: z.string(),
      port: z.int().optional(),
      cwd: z.string().default(".").describe("The shell's directory unless set."),
      after: z.array(z.string()).optional().describe("Services that must be listening first, such as a database."),
    },
    async run(service, turn) {
      const { api } = turn;
      const { name, port } = service;
      const [cwd] = await fromShell(turn, [service.cwd]);
      const { url, process: id } = await api.call("startService", { ...service, cwd });
      const { status } = service.after ? await api.call("getService", { name, waitMs: LISTEN_MS / 2 }) : { status: "" };
      if (status === "waiting")
        return failure(
          `Service ${name} waits for ${service.after?.join(", ")}, and starts once that is ready. Look at that with follow_job.`,
        );
      try {
        await api.call(
          "waitForProcess",
          port ? { id, port: { port, mode: "tcp" }, timeoutMs: LISTEN_MS } : { id, timeoutMs: SURVIVE_MS },
        );
        if (port)
          return `Service ${name} is listening on port ${port}. ${url ? `URL: ${url}` : "This deployment has no preview URLs."}`;
      } catch (error) {
        if (!failedWith(error, "PROCESS_NOT_FOUND", "PROCESS_READY_TIMEOUT", "PROCESS_EXITED_BEFORE_READY"))
          throw error;
        if (!port) return `Service ${name} is running.`;
      }
      const output = await api.call("processLogs", { id });
      // One that others come after cannot be deleted.
      const isRemoved = await api.call("deleteService", { name }).then(() => true, ignoring("VALIDATION_FAILED"));
      if (!isRemoved) await api.call("stopService", { name });
      const what = `${port ? `did not listen on port ${port}` : "ended at once"}, and was ${isRemoved ? "removed" : "stopped"}`;
      return failure(
        joined(`Service ${name} ${what}. Fix the cause and start it again. Its output:`, await fitOutput(api, output)),
      );
    },
  }),

  follow_job: tool({
    title: "Follow a job",
    description:
      "Wait for a job to end, and show its status and its latest output. Given a service's name, it shows that one's at once.",
    effect: "reads",
    input: { name, wait_seconds: z.number().min(0).max(PATIENCE_SECONDS).default(PATIENCE_SECONDS) },
    output: { status: z.string(), exitCode: z.int().optional(), output: z.string() },
    async run({ name, wait_seconds }, turn) {
      const { api } = turn;
      const { service } = await find(turn, name);
      if (service) {
        const { status, restarts, exitCode } = service;
        const output = await fitOutput(api, await api.call("serviceLogs", { name }));
        const history =
          exitCode === undefined ? "" : ` It has restarted ${restarts} times, and last exited with code ${exitCode}.`;
        return structured(joined(output, `[Service ${name} is ${status}.${history}]`), { status, exitCode, output });
      }
      const job = await api.call("getJob", { id: name, waitMs: Math.round(wait_seconds * 1000) });
      const { status, exitCode } = job;
      const output = await fitOutput(api, await api.call("jobLogs", { id: name }));
      const failed = status !== "running" && !(status === "exited" && exitCode === 0);
      return structured(joined(output, await describeEnd(turn, job)), { status, exitCode, output }, failed);
    },
  }),

  stop: tool({
    title: "Stop a job or a service",
    description: "Kill a job, or stop a service. start_service starts that again.",
    effect: "sets",
    input: { name },
    async run({ name }, turn) {
      const { job } = await find(turn, name);
      if (job) return describeEnd(turn, await turn.api.call("cancelJob", { id: name }));
      await turn.api.call("stopService", { name });
      return `Service ${name} is stopped.`;
    },
  }),
};
