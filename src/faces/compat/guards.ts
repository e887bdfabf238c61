import type { ExecResult, Process, ProcessStatus } from "./types.ts";

export function isExecResult(value: unknown): value is ExecResult {
  const { success, exitCode, stdout, stderr } = Object(value);
  return (
    typeof success === "boolean" &&
    typeof exitCode === "number" &&
    typeof stdout === "string" &&
    typeof stderr === "string"
  );
}

export function isProcess(value: unknown): value is Process {
  const { id, command, status } = Object(value);
  return typeof id === "string" && typeof command === "string" && isProcessStatus(status);
}

export function isProcessStatus(value: unknown): value is ProcessStatus {
  return ["starting", "running", "completed", "failed", "killed", "error"].includes(value as string);
}
