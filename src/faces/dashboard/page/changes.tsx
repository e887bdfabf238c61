// What has changed since a checkpoint: a tree with counts, and one file line by line.
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Diff } from "../../../protocol/history.ts";
import { LIMITS } from "../../../protocol/limits.ts";
import { isWithin } from "../../../protocol/paths.ts";
import { useLoad } from "./hooks.ts";
import { Badge, Empty, Show, Some, type TabProps } from "./parts.tsx";

const KINDS = ["changed", "removed", "added"] as const;
type Kind = (typeof KINDS)[number];
const SIGNS: Record<Kind, string> = { changed: "~", removed: "−", added: "+" };
/** A folder with more changes than this begins closed. */
const FEW = 30;
const EVERY_MS = 5000;

interface Branch {
  name: string;
  path: string;
  kind?: Kind;
  children: Map<string, Branch>;
  counts: Record<Kind, number>;
}

function branch(name: string, path: string): Branch {
  return { name, path, children: new Map(), counts: { changed: 0, removed: 0, added: 0 } };
}

/** A folder counts only when nothing in it does. */
function count(at: Branch): void {
  for (const child of at.children.values()) {
    count(child);
    for (const kind of KINDS) at.counts[kind] += child.counts[kind];
  }
  if (at.kind && at.children.size === 0) at.counts[at.kind] = 1;
}

function treeOf(diff: Pick<Diff, Kind>): Branch {
  const root = branch("", "");
  for (const kind of KINDS) {
    for (const path of diff[kind]) {
      let at = root;
      for (const name of path.split("/").slice(1)) {
        const child = at.children.get(name) ?? branch(name, `${at.path}/${name}`);
        at.children.set(name, child);
        at = child;
      }
      at.kind = kind;
    }
  }
  count(root);
  return root;
}

function Counts({ of }: { of: Branch }): JSX.Element {
  return (
    <span class="counts">
      {KINDS.filter((kind) => of.counts[kind] > 0).map((kind) => (
        <span key={kind} class={kind} title={kind}>
          {SIGNS[kind]}
          {of.counts[kind].toLocaleString("en")}
        </span>
      ))}
    </span>
  );
}

interface TreeProps {
  at: Branch;
  chosen: string | undefined;
  onChoose(path: string): void;
}

function Twig({ at, ...rest }: TreeProps): JSX.Element {
  const { changed, removed, added } = at.counts;
  // What is only added in bulk is most often an install, and must not push the rest out of sight.
  const [open, setOpen] = useState(at.path.lastIndexOf("/") === 0 || (changed + removed || added) <= FEW);
  return at.children.size === 0 ? (
    <button type="button" aria-pressed={at.path === rest.chosen} onClick={() => rest.onChoose(at.path)}>
      <span class="mono">{at.name}</span> <Badge text={at.kind ?? ""} />
    </button>
  ) : (
    <>
      <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        <span class="mono">{at.name}/</span> <Counts of={at} />
      </button>
      {open && <Tree at={at} {...rest} />}
    </>
  );
}

function Tree({ at, ...rest }: TreeProps): JSX.Element {
  const onlyAdds = ({ counts }: Branch): number => Number(counts.changed + counts.removed === 0);
  const children = [...at.children.values()].sort((a, b) => onlyAdds(a) - onlyAdds(b) || (a.name < b.name ? -1 : 1));
  return (
    <div class="tree">
      <Some of={children} step={100}>
        {(shown) => shown.map((child) => <Twig key={child.name} at={child} {...rest} />)}
      </Some>
    </div>
  );
}

const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "quiet" };

interface Props extends Pick<TabProps, "sandbox" | "info"> {
  from: string;
  /** It changes when the files may have. */
  version: string;
  /** What can be done with the chosen file. */
  actionsFor(path: string): JSX.Element;
}

function Patch({ sandbox, info, from, version, path }: Props & { path: string }): JSX.Element {
  const relativeTo = [...info.persist, ...info.volumes.map((each) => each.path)].find((root) => isWithin(path, root));
  const load = (): Promise<string> => sandbox.patch(from, undefined, { path: [path], relativeTo, binary: false });
  return (
    <Show of={useLoad(`${from} ${path}`, load, EVERY_MS, version)}>
      {(patch) => {
        const lines = patch.split("\n").slice(0, -1);
        const first = lines.findIndex((line) => line.startsWith("@@"));
        return lines.length === 0 ? (
          <Empty>No line differs.</Empty>
        ) : (
          <Some key={path} of={lines.slice(Math.max(1, first))} step={2000}>
            {(shown) => (
              <pre class="card patch">
                {shown.map((line, i) => (
                  <div key={i} class={LINE_KINDS[line[0] ?? ""]}>
                    {line}
                  </div>
                ))}
              </pre>
            )}
          </Some>
        );
      }}
    </Show>
  );
}

function Review({ diff, ...props }: Props & { diff: Diff }): JSX.Element {
  const root = useMemo(() => treeOf(diff), [diff]);
  const [wanted, setWanted] = useState<string>();
  const chosen = KINDS.some((kind) => diff[kind].includes(wanted ?? "")) ? wanted : undefined;
  if (root.children.size === 0) return <Empty>Nothing has changed.</Empty>;
  return (
    <div class="review">
      <section class="card" aria-label="Changed files">
        <p class="quiet">{KINDS.map((kind) => `${root.counts[kind].toLocaleString("en")} ${kind}`).join(", ")}</p>
        {diff.truncated && <p class="bad">There are more changes than these. `sandloft diff` lists them all.</p>}
        <Tree at={root} chosen={chosen} onChoose={setWanted} />
      </section>
      {chosen ? (
        <section class="stack">
          <div class="row title">
            <h2 class="mono">{chosen}</h2>
            {props.actionsFor(chosen)}
          </div>
          <Patch {...props} path={chosen} />
        </section>
      ) : (
        <Empty>Choose a file to see its lines.</Empty>
      )}
    </div>
  );
}

export function Changes(props: Props): JSX.Element {
  const { sandbox, from, version } = props;
  const loaded = useLoad(from, () => sandbox.diff(from, undefined, { limit: LIMITS.listEntries }), EVERY_MS, version);
  return <Show of={loaded}>{(diff) => <Review key={from} {...props} diff={diff} />}</Show>;
}
