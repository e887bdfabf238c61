import type { ComponentChildren, JSX } from "preact";
import type { Checkpoint } from "../../../protocol/history.ts";
import { type Noticed, noticesIn } from "../../../sdk/notices.ts";
import { Changes } from "./changes.tsx";
import { Button, Prompt } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Outcome, Show, Some, Table, type TabProps, When } from "./parts.tsx";
import { linkTo } from "./route.ts";

const KINDS: Record<Checkpoint["kind"], string> = {
  manual: "on request",
  exec: "around a command",
  undo: "before a restore or a merge",
};

const told = (text: string, reply: Noticed): string => [text, ...noticesIn(reply)].join(" ");

export function Checkpoints({ sandbox, info, detail }: TabProps): JSX.Element {
  const loaded = useLoad("checkpoints", () => sandbox.api.call("listCheckpoints", {}));
  const action = useAction(loaded.reload);

  async function take(name: string): Promise<string> {
    const taken = await sandbox.checkpoint(name || undefined);
    return told(`Checkpoint ${taken.name ?? taken.id} is taken.`, taken);
  }
  function restoreButton({ id, name = id }: Checkpoint, path?: string): JSX.Element {
    async function restore(): Promise<string> {
      const reply = await sandbox.restore(id, { paths: path ? [path] : undefined });
      return told(`Restored ${path ?? "every file"} from ${name}. To undo that, restore ${reply.undo.id}.`, reply);
    }
    const question = `Put ${path ?? "every file"} back as it was at ${name}? The present is kept as a checkpoint.`;
    return (
      <Button action={action} ask={question} work={restore}>
        {path ? "Restore this file" : "Restore"}
      </Button>
    );
  }
  function actionsOf(checkpoint: Checkpoint): JSX.Element {
    const { id, name = id } = checkpoint;
    async function remove(): Promise<string> {
      await sandbox.api.call("deleteCheckpoint", { checkpoint: id });
      if (detail) location.replace(linkTo(sandbox, "checkpoints"));
      return `Checkpoint ${name} is deleted.`;
    }
    return (
      <span class="row tight">
        {!detail && <a href={linkTo(sandbox, "checkpoints", id)}>Review</a>}
        {restoreButton(checkpoint)}
        <Button action={action} work={async () => location.assign(linkTo(await sandbox.fork({ checkpoint: id })))}>
          Fork
        </Button>
        <Button action={action} ask={`Delete the checkpoint ${name}? The files stay as they are.`} work={remove}>
          Delete
        </Button>
      </span>
    );
  }
  const rowOf = (each: Checkpoint): ComponentChildren[] => [
    <span key="name" class="name">
      {each.name ?? each.id}
    </span>,
    KINDS[each.kind],
    <When key="time" time={each.createdAt} />,
    actionsOf(each),
  ];
  return (
    <Show of={loaded}>
      {({ checkpoints }) => {
        const open = detail && checkpoints.find(({ id, name }) => id === detail || name === detail);
        return open ? (
          <>
            <div class="row title">
              <h2>
                Changes since <span class="mono">{open.name ?? open.id}</span>, <When time={open.createdAt} />
              </h2>
              {actionsOf(open)}
            </div>
            <Outcome of={action} />
            <Changes
              sandbox={sandbox}
              info={info}
              from={open.id}
              version={`${info.version} ${checkpoints.at(-1)?.id}`}
              actionsFor={(path) => restoreButton(open, path)}
            />
          </>
        ) : (
          <>
            <Prompt label="Name (optional)" button="Take a checkpoint" action={action} work={take} />
            <Outcome of={action} />
            <Some of={checkpoints.toReversed()} step={100}>
              {(shown) => (
                <Table
                  head={["Checkpoint", "Taken", "When", "Actions"]}
                  rows={shown.map(rowOf)}
                  empty="No checkpoints yet."
                />
              )}
            </Some>
          </>
        );
      }}
    </Show>
  );
}
