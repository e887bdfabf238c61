// What lets a request that has no API key do one thing: upload a build's files, or use a volume.
import { tenantId } from "../../protocol/tenancy.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { requestIdOf } from "../gateway/request-id.ts";
import { E2bError } from "./errors.ts";

/** `<expiry>.<signature>.<tenant>`. It lasts no longer than the key that asked for it. */
export async function passFor({ catalogPeer, caller }: Gateway, subject: string, lifeMs: number): Promise<string> {
  const expires = Math.min(Date.now() + lifeMs, caller.expires ?? Number.POSITIVE_INFINITY);
  return `${expires}.${await catalogPeer.sign(`${expires} ${subject}`)}.${caller.tenant ?? ""}`;
}

/** `subjectOf` works out what the pass must have been given for. It gives nothing if that is gone. */
export async function gatewayOfPass(
  env: Env,
  request: Request,
  pass: string | undefined,
  subjectOf: (gateway: Gateway) => Promise<string | undefined>,
): Promise<Gateway> {
  const [, expires, signature = "", tenant] = /^(\d{1,15})\.([0-9a-f]{64})\.(.+)?$/.exec(pass ?? "") ?? [];
  if (Number(expires) > Date.now() && tenantId.optional().safeParse(tenant).success) {
    const gateway = new Gateway(env, {
      tenant,
      keyId: `pass_${signature.slice(0, 8)}`,
      requestId: requestIdOf(request),
    });
    const subject = await subjectOf(gateway);
    if (subject !== undefined && (await gateway.catalogPeer.isSigned(`${expires} ${subject}`, signature)))
      return gateway;
  }
  throw new E2bError(401, "The token is wrong or has expired, or what it was for is gone. Ask for a new one.");
}
