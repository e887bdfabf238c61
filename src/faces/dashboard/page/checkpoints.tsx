import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Checkpoint } from "../../../protocol/history.ts";
import { type Noticed, noticesIn } from "../../../sdk/notices.ts";
import { linkTo, useAction, useLoad } from "./hooks.ts";
import { Badge, Problem, Prompt, Show, Table, type TabProps, When } from "./parts.tsx";

const MOST_ROWS = 500;
const KINDS: Record<Checkpoint["kind"], string> = {
  manual: "on request",
  exec: "around a command",
  undo: "before a restore or a merge",
};

function Changes({ sandbox, from }: Pick<TabProps, "sandbox"> & { from: string }): JSX.Element {
  return (
    <>
      <h2>
        Changed since <span class="mono">{from}</span>
      </h2>
      <Show of={useLoad(from, () => sandbox.diff(from), 0)}>
        {({ truncated, added, changed, removed }) => {
          const rows = Object.entries({ added, changed, removed }).flatMap(([kind, all]) =>
            all.map((path) => [
              <Badge key="kind" text={kind} />,
              <span key="path" class="mono">
                {path}
              </span>,
            ]),
          );
          return (
            <>
              <Table head={["Change", "Path"]} rows={rows.slice(0, MOST_ROWS)} empty="Nothing has changed." />
              {(truncated || rows.length > MOST_ROWS) && <small class="quiet">Only the first {MOST_ROWS} show.</small>}
            </>
          );
        }}
      </Show>
    </>
  );
}

export function Checkpoints({ sandbox, info, detail }: TabProps): JSX.Element {
  const loaded = useLoad("checkpoints", () => sandbox.api.call("listCheckpoints", {}));
  const action = useAction(loaded.reload);
  const [notice, setNotice] = useState<string>();
  const tell = (reply: Noticed): void => setNotice(noticesIn(reply).join(" ") || undefined);
  function restore({ id, name = id }: Checkpoint): void {
    if (confirm(`Put the files back as they were at ${name}? The present is kept as a checkpoint.`))
      action.run(() => sandbox.restore(id).then(tell));
  }
  const rowOf = (each: Checkpoint): (JSX.Element | string)[] => [
    <span key="name" class="mono">
      {each.name ?? each.id}
    </span>,
    KINDS[each.kind],
    <When key="time" time={each.createdAt} />,
    <span key="actions" class="row">
      <a href={linkTo(sandbox, "checkpoints", each.id)}>Diff</a>
      <button type="button" class="link" disabled={action.busy} onClick={() => restore(each)}>
        Restore
      </button>
    </span>,
  ];
  return (
    <>
      <Prompt
        label="Name (optional)"
        button="Take a checkpoint"
        busy={action.busy}
        onSubmit={(name) => action.run(() => sandbox.checkpoint(name || undefined).then(tell))}
      />
      <Problem message={action.error ?? notice} />
      {detail && <Changes key={info.version} sandbox={sandbox} from={detail} />}
      <Show of={loaded}>
        {({ checkpoints }) => (
          <Table
            head={["Checkpoint", "Taken", "When", "Actions"]}
            rows={checkpoints.toReversed().slice(0, MOST_ROWS).map(rowOf)}
            empty="No checkpoints yet."
          />
        )}
      </Show>
    </>
  );
}
