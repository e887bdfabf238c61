// What a reply says beside its result, in words, for the faces that a person or a model reads.
import type { RestoreOutcome } from "../protocol/history.ts";

export type Noticed = Partial<Pick<RestoreOutcome, "lostChanges" | "leftOut" | "stopped">>;

export function noticesIn({ lostChanges, leftOut, stopped = [] }: Noticed): string[] {
  const loss =
    "The container was lost, and the files went back to their last save. Check your latest changes, and make them again.";
  return [
    ...(lostChanges ? [loss] : []),
    ...(leftOut?.count ? [`Paths were left out (${leftOut.count}), such as ${leftOut.paths[0]?.slice(0, 200)}`] : []),
    ...stopped.flatMap((each) =>
      each.kind === "process"
        ? [`Process ${each.pid} (${each.command}) was ended, since it was writing ${each.path}`]
        : [],
    ),
  ];
}
