import type { Clock } from "../../contracts/clock.ts";
import { concat } from "../../protocol/bytes.ts";
import type { Piece } from "../../protocol/capture.ts";
import type { CommandOutput } from "../../protocol/commands.ts";
import { asText } from "../../protocol/output-events.ts";
import { misbehaved } from "../../protocol/reply.ts";
import type { Log, LogReply, LogRequest } from "../../protocol/sync.ts";
import { logReply, SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import type { Agent } from "../lifecycle/agent.ts";

/** How much longer than it was asked to wait the agent may take. */
const ANSWER_MS = 10_000;

export type AskForLog = (
  request: Pick<LogRequest, "of"> & Partial<LogRequest>,
  signal?: AbortSignal,
) => Promise<LogReply>;

/** Asks the present container about a job or a service. It wakes nothing, and is no activity. */
export function logAsker(agent: Agent, clock: Clock): AskForLog {
  return ({ from = 0, waitMs = 0, ...rest }, outer) => {
    const limit = { ms: waitMs + ANSWER_MS, error: () => misbehaved("did not give a log"), outer };
    const request: LogRequest = { ...rest, from, waitMs };
    return within(clock, limit, (signal) => agent.ask(SYNC_PATH.log, request, logReply, signal));
  };
}

/** What a log has after position `from`. */
export function* piecesAfter({ end, pieces }: Log, from: number): Generator<Piece> {
  const decoded = pieces.map(([stream, base64]) => ({ stream, bytes: Uint8Array.fromBase64(base64) }));
  let at = decoded.reduce((position, { bytes }) => position - bytes.length, end);
  for (const { stream, bytes } of decoded) {
    if (at + bytes.length > from) yield { stream, bytes: bytes.subarray(Math.max(0, from - at)) };
    at += bytes.length;
  }
}

export function outputOf(log: Log): CommandOutput {
  const pieces = [...piecesAfter(log, 0)];
  const [stdout, stderr] = (["stdout", "stderr"] as const).map((name) =>
    asText(concat(pieces.flatMap(({ stream, bytes }) => (stream === name ? [bytes] : [])))),
  ) as [ReturnType<typeof asText>, ReturnType<typeof asText>];
  const exact = { stdoutBase64: stdout.base64, stderrBase64: stderr.base64 };
  return { stdout: stdout.data, stderr: stderr.data, ...exact, truncated: log.start > 0 };
}
