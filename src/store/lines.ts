// Compares and merges text by line. A line keeps its ending, and is a byte string, so any encoding survives.

import { diffArrays } from "diff";
import { LIMITS } from "../protocol/limits.ts";

/** The comparison takes about the number of lines times the number of edits. Past this, it gives up. */
const MOST_STEPS = 40e6;
const MOST_EDITS = 3000;
const EDGES = ["start", "end", "newStart", "newEnd"] as const;

/** The older lines from `start` up to `end` give way to the newer ones from `newStart` up to `newEnd`. */
export interface Replacement {
  start: number;
  end: number;
  newStart: number;
  newEnd: number;
}

/** Nothing for what is not text, or has too many lines to hold. */
export function linesIn(content: Uint8Array): string[] | undefined {
  let count = 0;
  for (let at = content.indexOf(10); at >= 0; at = content.indexOf(10, at + 1)) count++;
  if (count > LIMITS.fileLines || content.includes(0)) return undefined;
  const text = Buffer.from(content.buffer, content.byteOffset, content.length).toString("latin1");
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The indexes of those lines of a stretch that `other` has too. No other can match, and most edits add only such. */
function sharedIn(lines: string[], from: number, to: number, other: ReadonlySet<string>): number[] {
  const indexes: number[] = [];
  for (let i = from; i < to; i++) if (other.has(lines[i] as string)) indexes.push(i);
  return indexes;
}

/**
 * An insertion or a removal among lines that repeat could stand in several places. As in git, it takes the last, so that
 * a merge knows it for the same when both sides have made it.
 */
function slidDown(replacements: Replacement[], older: string[], newer: string[]): Replacement[] {
  return replacements.filter((each, i) => {
    const next = replacements[i + 1];
    const maySlide = (): boolean =>
      each.start === each.end
        ? newer[each.newStart] === newer[each.newEnd]
        : each.newStart === each.newEnd && older[each.start] === older[each.end];
    while (each.end !== next?.start && maySlide()) for (const edge of EDGES) each[edge]++;
    if (each.end !== next?.start) return true;
    [next.start, next.newStart] = [each.start, each.newStart];
    return false;
  });
}

/** In order, with a line that stays between any two. Texts that differ too much give one that covers all the difference. */
export function replacementsBetween(older: string[], newer: string[]): Replacement[] {
  let [first, end, newEnd] = [0, older.length, newer.length];
  while (first < end && first < newEnd && older[first] === newer[first]) first++;
  while (end > first && newEnd > first && older[end - 1] === newer[newEnd - 1]) [end, newEnd] = [end - 1, newEnd - 1];
  const olds = sharedIn(older, first, end, new Set(newer.slice(first, newEnd)));
  const news = sharedIn(newer, first, newEnd, new Set(older.slice(first, end)));
  const maxEditLength = Math.min(MOST_EDITS, Math.ceil(MOST_STEPS / (olds.length + news.length + 1)));
  const parts = diffArrays(
    olds.map((i) => older[i]),
    news.map((i) => newer[i]),
    { maxEditLength },
  );

  const replacements: Replacement[] = [];
  let [start, newStart, oldAt, newAt] = [first, first, 0, 0];
  const keep = (line: number, newLine: number): void => {
    if (line > start || newLine > newStart) replacements.push({ start, end: line, newStart, newEnd: newLine });
    [start, newStart] = [line + 1, newLine + 1];
  };
  for (const { added, removed, count } of parts ?? []) {
    for (let i = 0; !added && !removed && i < count; i++) keep(olds[oldAt + i] as number, news[newAt + i] as number);
    if (!added) oldAt += count;
    if (!removed) newAt += count;
  }
  keep(end, newEnd);
  return slidDown(replacements, older, newer);
}

/** Both sides' changes to `base`. Nothing if they differ where they overlap or touch, which is a conflict for git too. */
export function mergeLines(base: string[], ours: string[], theirs: string[]): string | undefined {
  const all = [ours, theirs]
    .flatMap((lines) => replacementsBetween(base, lines).map((each) => ({ ...each, lines })))
    .sort((a, b) => a.start - b.start);
  let [merged, at] = ["", 0];
  for (let i = 0; i < all.length; ) {
    const { start } = all[i] as Replacement;
    let end = start;
    const group: typeof all = [];
    for (let next = all[i]; next && next.start <= end; next = all[++i]) {
      group.push(next);
      end = Math.max(end, next.end);
    }
    const texts = Array.from(
      Map.groupBy(group, ({ lines }) => lines),
      ([lines, own]) => {
        const [head, tail] = [own[0], own.at(-1)] as [Replacement, Replacement];
        return lines.slice(head.newStart - (head.start - start), tail.newEnd + (end - tail.end)).join("");
      },
    );
    if (texts.some((text) => text !== texts[0])) return undefined;
    merged += base.slice(at, start).join("") + texts[0];
    at = end;
  }
  return merged + base.slice(at).join("");
}
