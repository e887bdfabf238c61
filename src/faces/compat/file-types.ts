import mime from "mime/lite";
import { decodeExact } from "../../protocol/bytes.ts";
import { BYTES } from "../../protocol/wire.ts";
import type { FileMetadata } from "./types.ts";

const TEXT_TYPE =
  /^text\/|\+(json|xml)$|^application\/(x-)?(json|javascript|typescript|node|xml|yaml|toml|sql|rtf|(httpd-)?php|sh)$/;
/** The registry gives these to formats that no one keeps in a sandbox. */
const SOURCE_TYPES: Record<string, string> = { ts: "text/typescript", mts: "text/typescript", rs: "text/x-rust" };

export function mimeTypeOf(path: string): string {
  const extension = /[^/]\.(\w+)$/.exec(path)?.[1]?.toLowerCase();
  return (
    (extension && (Object.hasOwn(SOURCE_TYPES, extension) ? SOURCE_TYPES[extension] : mime.getType(extension))) || BYTES
  );
}

export function mayBeText(path: string): boolean {
  return mimeTypeOf(path) === BYTES || TEXT_TYPE.test(mimeTypeOf(path));
}

/** Whether these bytes let the file pass for text. A name that says nothing is judged by them alone. */
export function readsAsText(path: string, bytes: Uint8Array): boolean {
  return (mimeTypeOf(path) !== BYTES || !bytes.includes(0)) && decodeExact(bytes) !== undefined;
}

export function metadataOf(path: string, size: number, isText: boolean): FileMetadata {
  const named = mimeTypeOf(path);
  return {
    mimeType: named === BYTES && isText ? "text/plain" : named,
    size,
    isBinary: !isText,
    encoding: isText ? "utf-8" : "base64",
  };
}
