import { Capture, textIn } from "../../src/protocol/capture.ts";
import type { Outcome } from "../../src/protocol/commands.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { Job, type JobOptions, type Program } from "./commands/job.ts";
import { ownProcess } from "./commands/launch.ts";
import type { Place } from "./commands/sessions.ts";
import type { Sink } from "./commands/stdio.ts";
import { IMAGE_ENV } from "./environment.ts";
import { newScope } from "./linux/marks.ts";

const OUTPUT_BYTES = 2048;
const AGENT: Place = { scope: newScope(), origin: { cwd: "/", variables: IMAGE_ENV } };

export function requireTool(name: string): string {
  const path = Bun.which(name);
  if (!path)
    throw new SandloftError("NOT_SUPPORTED", `This needs ${name}, which the image lacks. Add it to the Dockerfile.`);
  return path;
}

type ToolOptions = Pick<Program, "cwd" | "env"> &
  Pick<JobOptions, "stdin" | "timeoutMs" | "signal"> & {
    place?: Place;
    /** Takes stdout, which is then not in the result. */
    onStdout?(bytes: Uint8Array): void;
  };

/** Runs a program for the agent's own ends, and gives enough of its output for an error message. */
export async function runTool(
  argv: string[],
  options: ToolOptions = {},
): Promise<Outcome & Record<"stdout" | "stderr", string>> {
  const { scope, origin } = options.place ?? AGENT;
  const program = { ...options, argv: argv.with(0, requireTool(argv[0] as string)) };
  const capture = new Capture(OUTPUT_BYTES);
  const { onStdout } = options;
  const sink: Sink = (stream, bytes) =>
    onStdout && stream === "stdout" ? void onStdout(bytes) : capture.sink(stream, bytes);
  const job = new Job(ownProcess(program, origin), { ...options, scope, sink });
  const [outcome] = await Promise.all([job.done, job.fed]);
  const { stdout, stderr } = capture.result();
  return { ...outcome, stdout: textIn(stdout).trim(), stderr: textIn(stderr).trim() };
}
