// One file: shown, and if it is text, edited.

import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { decodeExact, partialCharacter } from "../../../protocol/bytes.ts";
import { failedWith } from "../../../protocol/errors.ts";
import type { FileEntry } from "../../../protocol/files.ts";
import { formatBytes } from "../../../protocol/format.ts";
import { KiB, MiB } from "../../../protocol/limits.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";
import { Button } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Empty, Outcome, Show } from "./parts.tsx";
import { linkTo } from "./route.ts";

const TEXT_BYTES = 256 * KiB;
const IMAGE_BYTES = 10 * MiB;
/** Not SVG, which can hold script. */
const IMAGE = /\.(png|jpe?g|gif|webp)$/i;

type Bytes = Uint8Array<ArrayBuffer>;
interface Props {
  sandbox: SandboxHandle;
  entry: FileEntry;
}

async function read({ sandbox, entry: { path, size } }: Props): Promise<{ bytes: Bytes; cut: boolean }> {
  const most = IMAGE.test(path) && size <= IMAGE_BYTES ? IMAGE_BYTES : TEXT_BYTES;
  const headers = size > most ? { range: `bytes=0-${most - 1}` } : undefined;
  const response = await sandbox.api.send("readFile", { path }, { headers });
  return { bytes: new Uint8Array(await response.arrayBuffer()), cut: size > most };
}

function Picture({ bytes, name }: { bytes: Bytes; name: string }): JSX.Element {
  const url = useMemo(() => URL.createObjectURL(new Blob([bytes], { type: "image/png" })), [bytes]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return <img class="card" src={url} alt={name} />;
}

/** A browser's text field makes every line ending "\n", so only one kind of ending can be put back. */
function endingOf(text: string): string | undefined {
  const [first = "\n", second] = new Set(text.match(/\r\n?|\n/g));
  return second ? undefined : first;
}

interface Draft {
  original: Bytes;
  text: string;
  ending: string;
}

/** Unsaved text, by sandbox and path. It is there again when the user comes back to the file. */
const drafts = new Map<string, Draft>();
addEventListener("beforeunload", (event) => {
  if (drafts.size > 0) event.preventDefault();
});

async function save({ sandbox, entry }: Props, { original, text, ending }: Draft): Promise<void> {
  const ifSha256 = new Uint8Array(await crypto.subtle.digest("SHA-256", original)).toHex();
  try {
    await sandbox.writeFile(entry.path, text.replace(/\r\n?|\n/g, ending), { ifSha256 });
  } catch (error) {
    if (!failedWith(error, "FILE_CHANGED")) throw error;
    throw new Error(
      "The file has changed since you opened it, so nothing was saved. Copy your text, and open it again.",
    );
  }
}

export function FileView(props: Props): JSX.Element {
  const { path, name, size, modifiedAt } = props.entry;
  const loaded = useLoad(path, () => read(props), 0, `${size} ${modifiedAt}`);
  const action = useAction(loaded.reload);
  const place = linkTo(props.sandbox, path);
  const [draft, showDraft] = useState(drafts.get(place));
  function setDraft(next: Draft | undefined): void {
    if (next) drafts.set(place, next);
    else drafts.delete(place);
    showDraft(next);
  }

  if (draft) {
    const finish = async (): Promise<string> => {
      await save(props, draft);
      setDraft(undefined);
      return `${name} is saved.`;
    };
    return (
      <>
        <div class="row">
          <Button look="primary" action={action} work={finish}>
            Save
          </Button>
          <button type="button" onClick={() => setDraft(undefined)}>
            Discard
          </button>
        </div>
        <Outcome of={action} />
        <textarea
          class="editor"
          aria-label={`The text of ${name}`}
          spellcheck={false}
          value={draft.text}
          onInput={(event) => setDraft({ ...draft, text: event.currentTarget.value })}
        />
      </>
    );
  }
  return (
    <Show of={loaded}>
      {({ bytes, cut }) => {
        const whole = bytes.subarray(0, bytes.length - (cut ? partialCharacter(bytes) : 0));
        const text = bytes.includes(0) ? undefined : decodeExact(whole);
        const ending = text === undefined || cut ? undefined : endingOf(text);
        const limit = cut ? `, of which the first ${formatBytes(bytes.length)} show` : ", with mixed line endings";
        return (
          <>
            <div class="row">
              {ending && (
                <button type="button" onClick={() => setDraft({ original: bytes, text: text ?? "", ending })}>
                  Edit
                </button>
              )}
              <span class="quiet">
                {formatBytes(size)}
                {text !== undefined && !ending && `${limit}. It cannot be edited here.`}
              </span>
            </div>
            <Outcome of={action} />
            {IMAGE.test(path) && !cut && size > 0 ? (
              <Picture bytes={bytes} name={name} />
            ) : text ? (
              <pre class="card">{text}</pre>
            ) : (
              <Empty>{size === 0 ? "This file is empty." : "This file is not UTF-8 text."}</Empty>
            )}
          </>
        );
      }}
    </Show>
  );
}
