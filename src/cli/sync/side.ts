/** What is at a path: "f" or "x" and a file's SHA-256, or "l" and where a link points. A folder has none. */
export type Digest = string;
export type Digests = Map<string, Digest>;

/** Copies of files, which nothing else changes, ready to be put in their places. */
export interface Staged {
  digests: Digests;
  /** Replaces or deletes each path, unless it no longer has the digest that is given. New files replace nothing. */
  apply(expected: Digests): Promise<void>;
  discard(): Promise<void>;
}

/** One of the two folders. Paths are relative, with "/". */
export interface Side {
  /** Files and links, without .git and, unless told otherwise, without what git ignores. */
  list(): Promise<string[]>;
  digests(paths: string[]): Promise<Digests>;
  /** Those of these new paths that it does not take, since they would arrive where git does not look. */
  unwanted?(paths: string[]): string[];
  /** A tar stream of these. */
  pack(paths: string[]): Promise<AsyncIterable<Uint8Array>>;
  stage(source: Side, wanted: Digests): Promise<Staged>;
  /** Resolves once something may have changed since the call before. */
  changed(): Promise<void>;
}
