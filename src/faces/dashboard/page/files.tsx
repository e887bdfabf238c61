import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { ignoring } from "../../../protocol/errors.ts";
import type { FileEntry } from "../../../protocol/files.ts";
import { formatBytes } from "../../../protocol/format.ts";
import { WORKSPACE } from "../../../protocol/wire.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";
import { Button, Unfolding } from "./controls.tsx";
import { FileView } from "./file.tsx";
import { type Action, useAction, useLoad } from "./hooks.ts";
import { Empty, Outcome, Show, Some, Table, type TabProps, When } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { download, dropped, inFolder, picked, type Upload, upload } from "./transfers.ts";

const ROWS = 200;
/** A folder with more than this is listed again only when its own time changes. */
const LISTED_OFTEN = 2000;

interface Props {
  sandbox: SandboxHandle;
  entry: FileEntry;
  action: Action;
}

const parentOf = (path: string): string => path.replace(/\/[^/]*$/, "") || "/";

/** The path for a new name in a folder. Nothing is ever replaced by one. */
async function vacant(sandbox: SandboxHandle, folder: string, name: string): Promise<string> {
  if (/^\.{0,2}$|\//.test(name)) throw new Error(`"${name}" is not a name for a file or a folder.`);
  const path = inFolder(folder, name);
  if (await sandbox.api.call("stat", { path }).catch(ignoring("FILE_NOT_FOUND"))) throw new Error(`${path} exists.`);
  return path;
}

/** `onMoved` is for the entry that the page is on. */
function EntryActions({ sandbox, entry, action, onMoved }: Props & { onMoved?(to: string): void }): JSX.Element {
  const { path, name, type } = entry;
  async function rename(newName: string): Promise<string | undefined> {
    if (newName === name) return;
    const to = await vacant(sandbox, parentOf(path), newName);
    await sandbox.api.call("move", { from: path, to, exact: true });
    onMoved?.(to);
    return `${name} is now ${newName}.`;
  }
  async function remove(): Promise<string> {
    await sandbox.deleteFile(path, { recursive: true });
    onMoved?.(parentOf(path));
    return `${name} is deleted.`;
  }
  return (
    <span class="row tight">
      {(type === "file" || type === "directory") && (
        <Button action={action} work={() => download(sandbox, entry)}>
          Download
        </Button>
      )}
      <Unfolding
        key={path}
        title="Rename"
        label="New name"
        button="Rename"
        initial={name}
        action={action}
        work={rename}
      />
      <Button action={action} ask={`Delete ${path}${type === "directory" ? ", and all in it" : ""}?`} work={remove}>
        Delete
      </Button>
    </span>
  );
}

function Picker({ folder, onPick }: { folder?: boolean; onPick(uploads: Upload[]): void }): JSX.Element {
  function pick({ currentTarget: input }: Event & { currentTarget: HTMLInputElement }): void {
    onPick(picked(input.files));
    input.value = "";
  }
  return (
    <label class="button">
      {folder ? "Upload a folder" : "Upload files"}
      <input type="file" class="unseen" multiple {...(folder && { webkitdirectory: true })} onChange={pick} />
    </label>
  );
}

function Folder({ sandbox, entry: { path, modifiedAt }, action }: Props): JSX.Element {
  const [filter, setFilter] = useState("");
  const [dragging, setDragging] = useState(false);
  const [isLarge, setLarge] = useState(false);
  async function list(): Promise<FileEntry[]> {
    const entries = await sandbox.listFiles(path);
    setLarge(entries.length > LISTED_OFTEN);
    return entries.toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
  }
  const loaded = useLoad(path, list, isLarge ? 0 : 3000, `${modifiedAt} ${action.busy} ${isLarge}`);

  function receive(coming: Upload[] | Promise<Upload[]>): void {
    action.run(async (tell) => {
      const uploads = await coming;
      const tops = new Set(uploads.map((each) => each.path.split("/")[0]));
      const taken = (await sandbox.listFiles(path)).filter(({ name }) => tops.has(name)).map(({ name }) => name);
      if (taken.length > 0 && !confirm(`Write over ${taken.slice(0, 10).join(", ")}?`)) return;
      return upload(sandbox, path, uploads, tell);
    });
  }
  function drag(event: DragEvent): void {
    event.preventDefault();
    setDragging(event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer && !action.busy) receive(dropped(event.dataTransfer));
  }
  async function makeFile(name: string): Promise<void> {
    const made = await sandbox.writeFile(await vacant(sandbox, path, name), "");
    location.assign(linkTo(sandbox, "files", made.path));
  }
  const makeFolder = async (name: string): Promise<unknown> =>
    sandbox.api.call("makeDirectory", { path: await vacant(sandbox, path, name) });

  const rowOf = (each: FileEntry): ComponentChildren[] => [
    <a key="name" class="mono prose" href={linkTo(sandbox, "files", each.path)}>
      {each.name}
      {each.type === "directory" && "/"}
      {each.target && ` → ${each.target}`}
    </a>,
    each.type === "file" ? formatBytes(each.size) : "",
    <When key="time" time={each.modifiedAt} />,
    <EntryActions key="actions" sandbox={sandbox} entry={each} action={action} />,
  ];
  const empty = filter ? "No name has that in it." : "This folder is empty. Drop files here to upload them.";
  return (
    <section
      class={`stack ${dragging ? "dropping" : ""}`}
      aria-label="Folder"
      onDragOver={drag}
      onDragLeave={drag}
      onDrop={drag}
    >
      <div class="row filters">
        <input
          type="search"
          aria-label="Filter by name"
          placeholder="Filter by name"
          onInput={(event) => setFilter(event.currentTarget.value.toLowerCase())}
        />
        <Unfolding title="New file" look="" label="File name" button="Create" action={action} work={makeFile} />
        <Unfolding title="New folder" look="" label="Folder name" button="Create" action={action} work={makeFolder} />
        <Picker onPick={receive} />
        <Picker folder onPick={receive} />
      </div>
      <Show of={loaded}>
        {(entries) => (
          <Some of={entries.filter(({ name }) => name.toLowerCase().includes(filter))} step={ROWS}>
            {(shown) => <Table head={["Name", "Size", "Changed", "Actions"]} empty={empty} rows={shown.map(rowOf)} />}
          </Some>
        )}
      </Show>
    </section>
  );
}

export function Files({ sandbox, info, detail }: TabProps): JSX.Element {
  const path = detail ?? info.persist[0] ?? WORKSPACE;
  const loaded = useLoad(path, () => sandbox.api.call("stat", { path, follow: true }), 3000, info.state);
  const action = useAction(loaded.reload);
  const at = (target: string): string => linkTo(sandbox, "files", target);
  const names = path.split("/").filter(Boolean);
  const isRoot = names.length === 0 || info.persist.includes(path);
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
        {info.state === "asleep" && <span class="quiet">From the last save. A change wakes it.</span>}
        {loaded.data &&
          (isRoot ? (
            <Button action={action} work={() => download(sandbox, loaded.data as FileEntry)}>
              Download all
            </Button>
          ) : (
            <EntryActions
              sandbox={sandbox}
              entry={loaded.data}
              action={action}
              onMoved={(to) => location.replace(at(to))}
            />
          ))}
      </div>
      <Outcome of={action} />
      <Show of={loaded}>
        {(entry) =>
          entry.type === "directory" ? (
            <Folder key={path} sandbox={sandbox} entry={entry} action={action} />
          ) : entry.type === "file" ? (
            <FileView key={path} sandbox={sandbox} entry={entry} />
          ) : (
            <Empty>This is a device, a socket or a pipe.</Empty>
          )
        }
      </Show>
    </>
  );
}
