// Ties a reply to its line in the log, and to its entry in the audit trail.
import { decodeText, randomName } from "../../protocol/bytes.ts";
import { errorIn } from "../../protocol/errors.ts";
import { readJsonBody } from "../../protocol/operation.ts";
import { REQUEST_ID_HEADER } from "../../protocol/wire.ts";

const ids = new WeakMap<Request, string>();

/** Never a client's own, which could pass for another request's. */
export function requestIdOf(request: Request): string {
  const id = ids.get(request) ?? `req_${randomName(20)}`;
  ids.set(request, id);
  return id;
}

/** An error's body, with the ID. An agent that has been tampered with could send anything as one. */
async function withId(response: Response, requestId: string): Promise<{ text: string; code?: string }> {
  try {
    const reply = JSON.parse(decodeText(await readJsonBody(response, "work")));
    const error = "jsonrpc" in reply ? undefined : errorIn(reply);
    return { text: JSON.stringify(error ? { ...reply, error: { ...error, requestId } } : reply), code: error?.code };
  } catch {
    const error = { code: "INTERNAL_ERROR", message: "The call failed, and its error could not be read.", requestId };
    return { text: JSON.stringify({ error }), code: error.code };
  }
}

/** The query stays out of the log, since it can hold a token. */
export async function identified(request: Request, response: Response): Promise<Response> {
  const { status, headers, body } = response;
  const requestId = requestIdOf(request);
  const failure =
    status >= 400 && body && headers.get("content-type")?.startsWith("application/json")
      ? await withId(response, requestId)
      : undefined;
  console.log(
    JSON.stringify({
      requestId,
      method: request.method,
      path: new URL(request.url).pathname,
      status,
      code: failure?.code,
    }),
  );
  const reply = new Response(failure?.text ?? body, response);
  if (failure) reply.headers.delete("content-length");
  reply.headers.set(REQUEST_ID_HEADER, requestId);
  return reply;
}
