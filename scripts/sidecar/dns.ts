// Answers every query itself and forwards none.
import type { Socket as UdpSocket } from "node:dgram";
import type { Socket } from "node:net";
import { INTERCEPTED } from "./ipv6.ts";
import type { Policy } from "./policy.ts";

const HEADER_BYTES = 12;
const [TYPE_A, TYPE_AAAA] = [1, 28];
const NO_SUCH_NAME = 3;

/** The reply to a query, or undefined if it is not one. A known name has addresses and nothing else. */
export function answer(query: Buffer, policy: Policy): Buffer | undefined {
  const labels: string[] = [];
  let offset = HEADER_BYTES;
  for (let length = query[offset]; length; length = query[offset]) {
    labels.push(query.toString("latin1", offset + 1, offset + 1 + length));
    offset += 1 + length;
  }
  const end = offset + 5;
  if (end > query.length || query.readUInt16BE(2) & 0x8000) return undefined;

  const address = policy.resolve(labels.join(".").toLowerCase());
  const type = query.readUInt16BE(offset + 1);
  const hasIpv6 = policy.answersIpv6 && !policy.internet && address !== "127.0.0.1";
  const bytes =
    address && (type === TYPE_A ? address.split(".").map(Number) : type === TYPE_AAAA && hasIpv6 && INTERCEPTED.bytes);
  const reply = Buffer.from(query.subarray(0, end)).fill(0, 4, HEADER_BYTES);
  // A response, with recursion available, and recursion desired as it was asked.
  reply.writeUInt16BE(0x8080 | (query.readUInt16BE(2) & 0x0100) | (address ? 0 : NO_SUCH_NAME), 2);
  reply.writeUInt16BE(1, 4);
  if (!bytes) return reply;
  reply.writeUInt16BE(1, 6);
  // The question's name and type, class IN, five seconds to live, and the address.
  const record = [0xc0, HEADER_BYTES, 0, type, 0, 1, 0, 0, 0, 5, 0, bytes.length, ...bytes];
  return Buffer.concat([reply, Buffer.from(record)]);
}

export function serveDnsUdp(socket: UdpSocket, policy: Policy): UdpSocket {
  return socket.on("message", (query, sender) => {
    const reply = answer(query, policy);
    if (reply) socket.send(reply, sender.port, sender.address);
  });
}

/** Over TCP, each message follows its length. */
export function serveDnsStream(socket: Socket, policy: Policy): void {
  let pending: Buffer = Buffer.alloc(0);
  socket.on("error", () => {}).on("end", () => socket.end());
  socket.on("data", (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE()) {
      const end = 2 + pending.readUInt16BE();
      const reply = answer(pending.subarray(2, end), policy);
      if (!reply) return void socket.destroy();
      socket.write(Buffer.concat([Buffer.from([reply.length >> 8, reply.length & 255]), reply]));
      pending = pending.subarray(end);
    }
  });
}
