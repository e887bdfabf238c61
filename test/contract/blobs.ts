// What the store relies on of a bucket. The same case runs on wrangler's R2, and on the simulated bucket.
import assert from "node:assert/strict";

export async function keepsBlobsContract(blobs) {
  const put = (key, text, length = text.length) => blobs.put(key, new Blob([text]).stream(), length);
  const get = async (key, offset, length) => {
    const pieces = await blobs.get(key, { offset, length }, new AbortController().signal);
    return pieces && Buffer.concat(await Array.fromAsync(pieces)).toString();
  };
  for (const key of ["contract/b", "contract/a", "contracted"]) await put(key, "0123456789");
  await assert.rejects(put("contract/short", "012", 10));
  const ranges = [
    get("contract/a", 2, 3),
    get("contract/a", 8, 5),
    get("contract/a", 20, 5),
    get("contract/short", 0, 1),
  ];
  assert.deepEqual(await Promise.all(ranges), ["234", "89", "", undefined]);
  assert.deepEqual(await blobs.list("contract/", ""), ["contract/a", "contract/b"]);
  assert.deepEqual(await blobs.list("contract/", "contract/a"), ["contract/b"]);
  await blobs.delete(["contract/a", "contract/b", "contracted", "contract/never"]);
  assert.deepEqual([await blobs.list("contract", ""), await get("contract/a", 0, 1)], [[], undefined]);
}
