import { tidied } from "../../protocol/paths.ts";

/** Has a browser save a reply under the name of its path. RFC 6266 gives the two forms. */
export function named(response: Response, path: string, extension = ""): Response {
  const base = tidied(path).split("/").at(-1) || "files";
  const name = `${base}${extension}`.toWellFormed();
  const plain = name.replace(/[^ -~]|["\\%]/gu, "_");
  const encoded = encodeURIComponent(name).replace(
    /['()*]/g,
    (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`,
  );
  const exact = plain === name ? "" : `; filename*=UTF-8''${encoded}`;
  if (response.ok) response.headers.set("content-disposition", `attachment; filename="${plain}"${exact}`);
  return response;
}

export const ARCHIVE_EXTENSIONS = { none: ".tar", gzip: ".tar.gz", zstd: ".tar.zst", lz4: ".tar.lz4" };
