// What the pages are put together from.
import type { ComponentChildren, JSX } from "preact";
import type { SandboxInfo } from "../../../protocol/control.ts";
import { formatTime } from "../../../protocol/format.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";
import type { Loaded } from "./hooks.ts";

export interface TabProps {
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
              <th key={name} scope="col">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, i) => (
            <tr key={i}>
              {row.map((cell, column) => (
                <td key={head[column]}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

const TONES: Record<string, string[]> = {
  good: ["running", "allowed", "started", "added"],
  bad: [
    "failed",
    "blocked",
    "lost",
    "removed",
    "start-failed",
    "save-failed",
    "over-budget",
    "snapshot-failed",
    "snapshot-missing",
  ],
  busy: ["starting", "stopping", "restarting", "changed"],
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

/** A form of one field and one button. */
export function Prompt(props: {
  label: string;
  button: string;
  type?: string;
  required?: boolean;
  busy: boolean;
  onSubmit(value: string): void;
}): JSX.Element {
  const { label, button, type = "text", required, busy, onSubmit } = props;
  function submit(event: SubmitEvent & { currentTarget: HTMLFormElement }): void {
    event.preventDefault();
    onSubmit(String(new FormData(event.currentTarget).get("value")).trim());
  }
  return (
    <form class="row" onSubmit={submit}>
      <input
        name="value"
        type={type as "text"}
        aria-label={label}
        placeholder={label}
        required={required}
        autocomplete="off"
      />
      <button type="submit" class="primary" disabled={busy}>
        {button}
      </button>
    </form>
  );
}
