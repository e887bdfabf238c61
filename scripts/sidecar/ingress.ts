// What workerd asks of the sidecar. Parsed by hand, since loading node:http would delay every sandbox's start.
import type { Socket } from "node:net";
import type { PolicyUpdate } from "./policy.ts";
import { dial, header, peek, readHead, splice } from "./sockets.ts";

export interface Control {
  certificate: string;
  configure(update: PolicyUpdate): Promise<void>;
}

function respond(socket: Socket, status: string, body = ""): void {
  socket.resume().end(`HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
}

export async function serveIngress(socket: Socket, control: Control): Promise<void> {
  socket.on("error", () => {});
  try {
    const head = await readHead(socket);
    if (head.startsWith("CONNECT ")) {
      const [host = "", port] = (header(head, "X-Dst-Addr") ?? "").split(":");
      const target = await dial(host, Number(port));
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(socket, target);
    } else if (head.startsWith("PUT /egress ")) {
      const length = Number(header(head, "Content-Length"));
      const body = await peek(socket, (bytes) => bytes.length >= length);
      await control.configure(JSON.parse(body.toString()));
      respond(socket, "204 No Content");
    } else if (head.startsWith("GET /ca ")) {
      respond(socket, "200 OK", control.certificate);
    } else {
      respond(socket, "404 Not Found");
    }
  } catch {
    // To workerd, a 400 for CONNECT means that nothing listens on the port.
    respond(socket, "400 Bad Request");
  }
}
