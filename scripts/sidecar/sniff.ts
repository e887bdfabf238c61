// Reads, from a connection's first bytes, which host it is meant for.
import { header } from "./sockets.ts";

export type Greeting = { protocol: "tls" | "http"; host?: string } | { protocol: "other" };

const TLS_HANDSHAKE = 0x16;
const RECORD_HEADER_BYTES = 5;
const SERVER_NAME_EXTENSION = 0;

/** Undefined while more bytes are needed. */
export function sniff(bytes: Buffer): Greeting | undefined {
  if (bytes[0] === TLS_HANDSHAKE) {
    if (bytes.length < RECORD_HEADER_BYTES || bytes.length < RECORD_HEADER_BYTES + bytes.readUInt16BE(3)) return;
    return { protocol: "tls", host: asHost(serverName(bytes)) };
  }
  const text = bytes.toString("latin1");
  if (/^[A-Z-]+ \S+ HTTP\/1\.[01]\r\n/.test(text)) {
    const end = text.indexOf("\r\n\r\n");
    if (end < 0) return;
    return { protocol: "http", host: asHost(header(text.slice(0, end), "Host")?.replace(/:\d+$/, "")) };
  }
  const mayBecomeHttp = /^[A-Z-]*( \S*( [HTP/.01]*\r?)?)?$/.test(text);
  return mayBecomeHttp ? undefined : { protocol: "other" };
}

/** The name goes into a header of ours, so it must be nothing but a name. */
function asHost(name: string | undefined): string | undefined {
  return name && /^[\w.-]{1,253}$/.test(name) ? name : undefined;
}

function serverName(hello: Buffer): string | undefined {
  try {
    // Past the handshake header, version and random; then the session ID, cipher suites and compression methods.
    let offset = RECORD_HEADER_BYTES + 4 + 2 + 32;
    offset += 1 + hello.readUInt8(offset);
    offset += 2 + hello.readUInt16BE(offset);
    offset += 1 + hello.readUInt8(offset);
    offset += 2;
    while (hello.readUInt16BE(offset) !== SERVER_NAME_EXTENSION) offset += 4 + hello.readUInt16BE(offset + 2);
    return hello.toString("latin1", offset + 9, offset + 9 + hello.readUInt16BE(offset + 7));
  } catch {
    // Reading past the end means that there is no such extension.
    return undefined;
  }
}
