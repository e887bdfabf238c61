// A simulated disk is a Map from path to text. This turns one into a version of the real store format, and back.
import { createHash } from "node:crypto";

const META = { mode: 0o755, uid: 0, gid: 0, mtime: [0, 0] };
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

function chunkOf(text) {
  const stored = Buffer.from(`\0${text}`);
  return { hash: sha256(stored), stored };
}

/** The files directly in a directory, by name. It is one string, so that two states are equal if their strings are. */
export function stateOf(disk, directory) {
  const inside = [...disk].filter(([path]) => path.slice(0, path.lastIndexOf("/")) === directory);
  return JSON.stringify(inside.map(([path, text]) => [path.slice(directory.length + 1), text]).sort());
}

export function writeState(disk, directory, state) {
  for (const [name] of JSON.parse(stateOf(disk, directory))) disk.delete(`${directory}/${name}`);
  for (const [name, text] of JSON.parse(state)) disk.set(`${directory}/${name}`, text);
}

export function encodeVersion(root, state) {
  const data = new Map();
  const files = JSON.parse(state).map(([name, text]) => {
    const chunk = chunkOf(text);
    data.set(chunk.hash, chunk);
    return { path: `${root}/${name}`, type: "file", ...META, extents: [[sha256(text), chunk.hash, 0, text.length]] };
  });
  const lines = [{ path: root, type: "dir", ...META }, ...files].map((entry) => `${JSON.stringify(entry)}\n`);
  const manifest = chunkOf(lines.join(""));
  return { chunks: [...data.values(), manifest], manifest: [manifest.hash], data: [...data.keys()] };
}

/** `stored` gives a chunk's bytes by its hash. It shares no code with the store's own reader. */
export function filesIn(manifest, stored) {
  const lines = manifest.flatMap((hash) => Buffer.from(stored(hash)).toString("utf8", 1).trim().split("\n"));
  const files = lines.map((line) => JSON.parse(line)).filter(({ type }) => type === "file");
  return files.map(({ path, extents: [[, chunk]] }) => ({ name: path.split("/").at(-1), chunk }));
}

export function decodeVersion(manifest, stored) {
  const files = filesIn(manifest, stored);
  return JSON.stringify(files.map(({ name, chunk }) => [name, Buffer.from(stored(chunk)).toString("utf8", 1)]).sort());
}

/** What a version of a store holds, read straight from its tables and the bucket. */
export function stateInStore(storage, number, bucket) {
  const [row] = storage.query("SELECT manifest FROM sandloft_versions WHERE number = ?", number);
  const stored = (hash) => {
    const query = "SELECT c.*, key FROM sandloft_chunks c LEFT JOIN sandloft_packs p ON p.id = pack WHERE hash = ?";
    const [{ stored, key, pack_offset, size }] = storage.query(query, hash);
    return key ? bucket.blobs.get(key).subarray(pack_offset, pack_offset + size) : stored;
  };
  return decodeVersion(row.manifest.toHex().match(/.{64}/g) ?? [], stored);
}
