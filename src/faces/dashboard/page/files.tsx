import type { JSX } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { decodeExact, partialCharacter } from "../../../protocol/bytes.ts";
import type { FileEntry } from "../../../protocol/files.ts";
import { formatBytes } from "../../../protocol/format.ts";
import { KiB, MiB } from "../../../protocol/limits.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";
import { linkTo, useAction, useLoad } from "./hooks.ts";
import { Empty, Problem, Show, Table, type TabProps, When } from "./parts.tsx";

const TEXT_BYTES = 256 * KiB;
const IMAGE_BYTES = 10 * MiB;
const MOST_ROWS = 1000;
/** Not SVG, which can hold script. */
const IMAGE = /\.(png|jpe?g|gif|webp)$/i;

type Viewed = { entries: FileEntry[] } | { entry: FileEntry; bytes: Uint8Array<ArrayBuffer> };

async function view({ api }: SandboxHandle, path: string): Promise<Viewed> {
  const entry = await api.call("stat", { path, follow: true });
  if (entry.type === "directory") return api.call("listDirectory", { path });
  const most = IMAGE.test(path) && entry.size <= IMAGE_BYTES ? IMAGE_BYTES : TEXT_BYTES;
  const headers = entry.size > most ? { range: `bytes=0-${most - 1}` } : undefined;
  return { entry, bytes: new Uint8Array(await (await api.send("readFile", { path }, { headers })).arrayBuffer()) };
}

function Picture({ bytes, name }: { bytes: Uint8Array<ArrayBuffer>; name: string }): JSX.Element {
  const url = useMemo(() => URL.createObjectURL(new Blob([bytes], { type: "image/png" })), [bytes]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return <img class="card" src={url} alt={name} />;
}

function File({
  sandbox,
  entry,
  bytes,
}: { sandbox: SandboxHandle } & Extract<Viewed, { entry: unknown }>): JSX.Element {
  const action = useAction();
  const cut = bytes.length < entry.size;
  const text = bytes.includes(0)
    ? undefined
    : decodeExact(bytes.subarray(0, bytes.length - (cut ? partialCharacter(bytes) : 0)));
  // By a link, so that the browser streams a file of any size to disk.
  async function download(): Promise<void> {
    const { token } = await sandbox.createToken({ scopes: ["read"], expiresIn: 60 });
    const href = `/v1/sandboxes/${encodeURIComponent(sandbox.id)}/files?${new URLSearchParams({ path: entry.path, token })}`;
    Object.assign(document.createElement("a"), { href, download: entry.name }).click();
  }
  return (
    <>
      <div class="row">
        <span class="quiet">
          {formatBytes(entry.size)}
          {cut && text !== undefined && `, of which the first ${formatBytes(bytes.length)} show`}
        </span>
        <button type="button" onClick={() => action.run(download)}>
          Download
        </button>
      </div>
      <Problem message={action.error} />
      {IMAGE.test(entry.path) && !cut ? (
        <Picture bytes={bytes} name={entry.name} />
      ) : text ? (
        <pre class="card">{text}</pre>
      ) : (
        <Empty>{entry.size === 0 ? "This file is empty." : "This file is not text."}</Empty>
      )}
    </>
  );
}

export function Files({ sandbox, info, detail }: TabProps): JSX.Element {
  const path = detail ?? info.persist[0] ?? "/workspace";
  const loaded = useLoad(`${path} ${info.state === "asleep"}`, () => view(sandbox, path), 0);
  const at = (target: string): string => linkTo(sandbox, "files", target);
  const names = path.split("/").filter(Boolean);
  const rowOf = ({ name, path, type, size, modifiedAt, target }: FileEntry): (JSX.Element | string)[] => [
    <a key="name" class="mono" href={at(path)}>
      {name}
      {type === "directory" && "/"}
      {target && ` → ${target}`}
    </a>,
    type === "file" ? formatBytes(size) : "",
    <When key="time" time={modifiedAt} />,
  ];
  const listing = (entries: FileEntry[]): JSX.Element => (
    <>
      <Table
        head={["Name", "Size", "Changed"]}
        empty="This folder is empty."
        rows={entries
          .toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"))
          .slice(0, MOST_ROWS)
          .map(rowOf)}
      />
      {entries.length > MOST_ROWS && (
        <small class="quiet">
          The first {MOST_ROWS} of {entries.length} entries.
        </small>
      )}
    </>
  );
  return (
    <>
      <div class="row title">
        <h2 class="mono">
          <a href={at("/")} aria-label="The root folder">
            /
          </a>
          {names.map((name, i) => (
            <span key={i}>
              {i > 0 && "/"}
              <a href={at(`/${names.slice(0, i + 1).join("/")}`)}>{name}</a>
            </span>
          ))}
        </h2>
        {info.state === "asleep" && <span class="quiet">From the last save</span>}
        <button type="button" onClick={loaded.reload}>
          Refresh
        </button>
      </div>
      <Show of={loaded}>
        {(viewed) => ("entries" in viewed ? listing(viewed.entries) : <File sandbox={sandbox} {...viewed} />)}
      </Show>
    </>
  );
}
