// What the pages are put together from.
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { SandboxInfo } from "../../../protocol/control.ts";
import { formatTime } from "../../../protocol/format.ts";
import type { SandboxHandle, Sandloft } from "../../../sdk/client.ts";
import type { Action, Loaded } from "./hooks.ts";
import { linkTo, linkWith, type Query, useRoute } from "./route.ts";

export interface PageProps {
  client: Sandloft;
  /** The key is the operator's, and it acts for no tenant. */
  isOperator: boolean;
  query: Query;
  /** What follows the page's name in the address. */
  detail: string | undefined;
}

export interface TabProps {
  client: Sandloft;
  sandbox: SandboxHandle;
  info: SandboxInfo;
  /** What follows the tab's name in the address. */
  detail: string | undefined;
}

export function Problem({ message }: { message: string | undefined }): JSX.Element | null {
  return message ? (
    <p class="problem" role="alert">
      {message}
    </p>
  ) : null;
}

export function Empty({ children }: { children: ComponentChildren }): JSX.Element {
  return <div class="empty">{children}</div>;
}

/** What was loaded stays on show when a later try fails. */
export function Show<T>({ of, children }: { of: Loaded<T>; children: (data: T) => ComponentChildren }): JSX.Element {
  const asleep = of.error?.code === "SANDBOX_ASLEEP";
  return (
    <>
      {asleep ? (
        <Empty>This needs the container, and the sandbox is asleep. Wake it to see more.</Empty>
      ) : (
        <Problem message={of.error?.message} />
      )}
      {of.data !== undefined ? !asleep && children(of.data) : !of.error && <Empty>Loading…</Empty>}
    </>
  );
}

const AMOUNTS = ["Cost", "Size", "Stored", "This month", "Budget", "Running", "Ran for"];
const classOf = (column = ""): string => (AMOUNTS.includes(column) ? "amount" : column === "Actions" ? "actions" : "");

export function Table({
  head,
  rows,
  empty,
}: {
  head: string[];
  rows: ComponentChildren[][];
  empty: ComponentChildren;
}): JSX.Element {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    <div class="card scroll">
      <table>
        <thead>
          <tr>
            {head.map((name) => (
              <th key={name} scope="col" class={classOf(name)}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, i) => (
            <tr key={i}>
              {row.map((cell, column) => (
                <td key={head[column]} data-label={head[column]} class={classOf(head[column])}>
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

const TONES: Record<string, string[]> = {
  good: ["running", "allowed", "started", "added", "ready", "active", "succeeded"],
  bad: [
    "failed",
    "failing",
    "timed out",
    "over budget",
    "mount-failed",
    "blocked",
    "lost",
    "removed",
    "start-failed",
    "save-failed",
    "over-budget",
    "snapshot-failed",
    "snapshot-missing",
  ],
  busy: ["starting", "stopping", "restarting", "changed", "waiting", "building", "deleting"],
};

export function Badge({ text }: { text: string }): JSX.Element {
  return <span class={`badge ${Object.keys(TONES).find((tone) => TONES[tone]?.includes(text)) ?? ""}`}>{text}</span>;
}

export function When({ time, none = "never" }: { time: string | null | undefined; none?: string }): JSX.Element {
  if (!time) return <span class="quiet">{none}</span>;
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {formatTime(time)}
    </time>
  );
}

/** How the latest action went. */
export function Outcome({ of }: { of: Action }): JSX.Element {
  return (
    <>
      <Problem message={of.error} />
      {of.notice && (
        <p class="notice" role="status">
          {of.notice}
        </p>
      )}
    </>
  );
}

export function SandboxLink({ id, tenant, plain }: { id: string; tenant?: string; plain?: boolean }): JSX.Element {
  return (
    <a class="name" href={linkTo({ id, tenant })}>
      {tenant && !plain && <span class="quiet">{tenant} / </span>}
      {id}
    </a>
  );
}

/** The browser's Back gives the page before. */
export function Pager({ cursor }: { cursor: string | null }): JSX.Element | null {
  const isFirst = !useRoute().query.cursor;
  return isFirst && !cursor ? null : (
    <div class="row">
      {!isFirst && <a href={linkWith({})}>First page</a>}
      {cursor && <a href={linkWith({ cursor })}>Next page</a>}
    </div>
  );
}

/** A long list, a part at a time. */
export function Some<T>(props: { of: T[]; step: number; children: (shown: T[]) => ComponentChildren }): JSX.Element {
  const [most, setMost] = useState(props.step);
  const left = props.of.length - most;
  return (
    <>
      {props.children(props.of.slice(0, most))}
      {left > 0 && (
        <button type="button" class="link more" onClick={() => setMost(most + props.step)}>
          Show more ({left.toLocaleString("en")} left)
        </button>
      )}
    </>
  );
}
