// A certificate authority for one sandbox. Node can sign but cannot write a certificate, so the DER is put together here.
import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign } from "node:crypto";
import { isIPv4, type Socket } from "node:net";
import type { TLSSocket } from "node:tls";

const DAY_MS = 24 * 60 * 60 * 1000;
const AUTHORITY_NAME = "Sandloft local sidecar";

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const hex = (text: string) => Buffer.from(text, "hex");
const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const octets = (bytes: Buffer) => der(0x04, bytes);
const oid = (encoded: string) => der(0x06, hex(encoded));
const TRUE = der(0x01, hex("ff"));

const OID = {
  ecdsaWithSha256: oid("2a8648ce3d040302"),
  commonName: oid("550403"),
  subjectKeyId: oid("551d0e"),
  keyUsage: oid("551d0f"),
  subjectAltName: oid("551d11"),
  basicConstraints: oid("551d13"),
  authorityKeyId: oid("551d23"),
  extendedKeyUsage: oid("551d25"),
  serverAuth: oid("2b06010505070301"),
};

const name = (text: string) => sequence(der(0x31, sequence(OID.commonName, der(0x0c, Buffer.from(text)))));
const time = (ms: number) => der(0x17, Buffer.from(new Date(ms).toISOString().replace(/^..|[-:T]|\.\d+/g, "")));
const publicKeyInfo = (key: KeyObject) => key.export({ type: "spki", format: "der" });
const keyId = (key: KeyObject) => createHash("sha1").update(publicKeyInfo(key)).digest();
const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });

export class Authority {
  /** The authority's own certificate, as PEM. */
  readonly certificate: string;
  readonly #keys = newKeys();

  constructor() {
    this.certificate = this.#issue(AUTHORITY_NAME, this.#keys.publicKey, [
      sequence(OID.basicConstraints, TRUE, octets(sequence(TRUE))),
      // Signs certificates and revocation lists.
      sequence(OID.keyUsage, TRUE, octets(der(0x03, hex("0106")))),
    ]);
  }

  /** Answers the client's TLS handshake as `host`, and returns the plaintext side. */
  async terminate(client: Socket, host: string): Promise<TLSSocket> {
    // Most sandboxes never need this module, and it is slow to load.
    const tls = await import("node:tls");
    const { publicKey, privateKey } = newKeys();
    const altName = isIPv4(host) ? der(0x87, Buffer.from(host.split(".").map(Number))) : der(0x82, Buffer.from(host));
    const cert = this.#issue(host.slice(0, 64), publicKey, [
      sequence(OID.subjectAltName, octets(sequence(altName))),
      sequence(OID.extendedKeyUsage, octets(sequence(OID.serverAuth))),
    ]);
    const secureContext = tls.createSecureContext({ cert, key: privateKey.export({ type: "pkcs8", format: "pem" }) });
    return new tls.TLSSocket(client, { isServer: true, secureContext });
  }

  #issue(subject: string, key: KeyObject, extensions: Buffer[]): string {
    const algorithm = sequence(OID.ecdsaWithSha256);
    const version3 = der(0xa0, der(0x02, hex("02")));
    const serial = der(0x02, hex("01"), randomBytes(15));
    const validity = sequence(time(Date.now() - DAY_MS), time(Date.now() + 365 * DAY_MS));
    // Strict verifiers, Python's among them, want both key identifiers.
    const identifiers = [
      sequence(OID.subjectKeyId, octets(octets(keyId(key)))),
      sequence(OID.authorityKeyId, octets(sequence(der(0x80, keyId(this.#keys.publicKey))))),
    ];
    const body = sequence(
      version3,
      serial,
      algorithm,
      name(AUTHORITY_NAME),
      validity,
      name(subject),
      publicKeyInfo(key),
      der(0xa3, sequence(...extensions, ...identifiers)),
    );
    const signature = der(0x03, hex("00"), sign("sha256", body, this.#keys.privateKey));
    const base64 = sequence(body, algorithm, signature).toString("base64");
    return `-----BEGIN CERTIFICATE-----\n${base64.replace(/.{1,64}/g, "$&\n")}-----END CERTIFICATE-----\n`;
  }
}
