import { readFileSync } from "node:fs";

/** A file under /proc, or nothing if its process has ended or may not be read. */
export function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return "";
  }
}

/** The fields of a process's or a thread's `stat` from the state on. The name before them may hold anything. */
export function statFields(task: number | string): string[] {
  const stat = readProc(`${task}/stat`);
  return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
}

/** Undoes the octal escapes with which /proc writes a path. */
export function unescaped(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
}
