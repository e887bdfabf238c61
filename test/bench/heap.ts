import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";

/** The most that the Worker's isolate held during `work`, in MiB, as its inspector reports it every 100 ms. */
export async function peakHeap(inspectorPort, work) {
  const socket = new WebSocket(`ws://127.0.0.1:${inspectorPort}/ws`, { origin: "http://localhost" });
  await once(socket, "open");
  let [peak, id, working] = [0, 0, true];
  socket.on("message", (data) => {
    const { usedSize, backingStorageSize = 0 } = JSON.parse(data).result ?? {};
    if (usedSize) peak = Math.max(peak, usedSize + backingStorageSize);
  });
  const done = work().finally(() => {
    working = false;
  });
  for (; working; await sleep(100)) socket.send(JSON.stringify({ id: ++id, method: "Runtime.getHeapUsage" }));
  socket.close();
  if (peak === 0) throw new Error("The inspector reported no heap.");
  return { ...(await done), heap: peak / 2 ** 20 };
}

/** The most that the isolate held during `work` after a full collection, buffers included, in MiB. */
export async function peakLiveHeap(inspectorPort, work) {
  const socket = new WebSocket(`ws://127.0.0.1:${inspectorPort}/ws`, { origin: "http://localhost" });
  await once(socket, "open");
  let [peak, id, working] = [0, 0, true];
  const answers = new Map();
  socket.on("message", (data) => data.length < 1000 && answers.get(JSON.parse(data).id)?.(JSON.parse(data).result));
  const ask = (method) =>
    new Promise((resolve) => socket.send(JSON.stringify({ id: ++id, method }), answers.set(id, resolve) && undefined));
  const done = work().finally(() => {
    working = false;
  });
  done.catch(() => {});
  for (; working; await sleep(200)) {
    const [, { usedSize, backingStorageSize = 0 }] = await Promise.all([
      ask("HeapProfiler.takeHeapSnapshot"),
      ask("Runtime.getHeapUsage"),
    ]);
    peak = Math.max(peak, usedSize + backingStorageSize);
  }
  socket.close();
  await done;
  return peak / 2 ** 20;
}

/** What the isolate holds after a full collection, in MiB. Taking a snapshot is what forces one. */
export async function liveHeap(inspectorPort) {
  const socket = new WebSocket(`ws://127.0.0.1:${inspectorPort}/ws`, { origin: "http://localhost" });
  await once(socket, "open");
  const ask = (id, method) =>
    new Promise((resolve) => {
      socket.on("message", (data) => JSON.parse(data).id === id && resolve(JSON.parse(data).result));
      socket.send(JSON.stringify({ id, method }));
    });
  await ask(1, "HeapProfiler.takeHeapSnapshot");
  const { usedSize } = await ask(2, "Runtime.getHeapUsage");
  socket.close();
  return usedSize / 2 ** 20;
}
