// Files between the user's machine and a sandbox.
import type { FileEntry } from "../../../protocol/files.ts";
import { formatBytes } from "../../../protocol/format.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";

/** `path` is relative to the folder that it goes into. A folder has no `file`. */
export interface Upload {
  path: string;
  file?: File;
}

export function picked(files: FileList | null): Upload[] {
  return [...(files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
}

async function* under(entry: FileSystemEntry): AsyncGenerator<Upload> {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    yield { path, file: await new Promise<File>((...settle) => (entry as FileSystemFileEntry).file(...settle)) };
    return;
  }
  yield { path };
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  for (;;) {
    // It gives a hundred at a time.
    const some = await new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    if (some.length === 0) return;
    for (const each of some) yield* under(each);
  }
}

/** Must be called in the drop's own event, after which the browser empties the list. */
export async function dropped({ items }: DataTransfer): Promise<Upload[]> {
  const found = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile() as File];
      return entry ? Array.fromAsync(under(entry)) : [{ path: file.name, file }];
    });
  return (await Promise.all(found)).flat();
}

export function inFolder(folder: string, name: string): string {
  return `${folder.replace(/\/$/, "")}/${name}`;
}

export async function upload(
  sandbox: SandboxHandle,
  folder: string,
  uploads: Upload[],
  tell: (progress: string) => void,
): Promise<string> {
  for (const [i, { path, file }] of uploads.entries()) {
    const progress = `Uploading ${path} (${i + 1} of ${uploads.length})`;
    tell(progress);
    const onProgress = (bytes: number): void => tell(`${progress}: ${formatBytes(bytes)}`);
    if (file) await sandbox.writeFile(inFolder(folder, path), file, { onProgress });
    else await sandbox.api.call("makeDirectory", { path: inFolder(folder, path), recursive: true });
  }
  const count = uploads.filter(({ file }) => file).length;
  return `Uploaded ${count} ${count === 1 ? "file" : "files"}.`;
}

/** By a link, so that the browser streams any size to disk. A folder comes as a tar file. */
export async function download(sandbox: SandboxHandle, { path, name, type }: FileEntry): Promise<void> {
  const { token } = await sandbox.createToken({ scopes: ["read"], expiresIn: 60 });
  const [route, saved] = type === "directory" ? ["archive", `${name || "root"}.tar`] : ["files", name];
  const href = `/v1/sandboxes/${encodeURIComponent(sandbox.id)}/${route}?${new URLSearchParams({ path, token })}`;
  Object.assign(document.createElement("a"), { href, download: saved }).click();
}
