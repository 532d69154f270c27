import { createHash, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import { BlockList, isIP } from "node:net";
import { createSecureContext } from "node:tls";
import { ServerCredentials, ServerInterceptingCall, type ServerInterceptor, status } from "@grpc/grpc-js";

/** The options of `serve` and `listen`. Each overrides its environment variable. */
export interface ServeOptions {
  /** `host:port` or `unix:PATH`. By default `NICEEVAL_LISTEN`, else `127.0.0.1:7400`. */
  listen?: string;
  /** What each call must carry as its bearer token. By default `NICEEVAL_TOKEN`. */
  token?: string;
  /** Paths of PEM files. By default `NICEEVAL_TLS_CERT`, `NICEEVAL_TLS_KEY` and `NICEEVAL_TLS_CLIENT_CA`. */
  tls?: { cert?: string; key?: string; clientCa?: string };
  /** Allows listening beyond loopback unprotected. By default `NICEEVAL_INSECURE=1`. */
  insecure?: boolean;
  /** How often a runner is pinged; one that is silent for twice as long loses its attempts. By default 30,000. */
  pingIntervalMs?: number;
}

/** A mistake in how the adapter was started, which needs no stack. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

function isLocal(address: string): boolean {
  if (address.startsWith("unix:")) return true;
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:/]+)):(\d+)$/.exec(address) ?? [];
  const host = bracketed ?? plain;
  if (!host || Number(port) > 65535) {
    throw new ConfigError(`Cannot listen on "${address}". Set NICEEVAL_LISTEN to host:port or unix:PATH.`);
  }
  return host === "localhost" || LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
}

/** Fills the options from the environment, and refuses to expose an unprotected adapter. */
export function secure(options: ServeOptions, env = process.env) {
  const address = options.listen ?? (env.NICEEVAL_LISTEN || "127.0.0.1:7400");
  const token = options.token ?? env.NICEEVAL_TOKEN?.trim();
  const tls = options.tls ?? {
    cert: env.NICEEVAL_TLS_CERT,
    key: env.NICEEVAL_TLS_KEY,
    clientCa: env.NICEEVAL_TLS_CLIENT_CA,
  };
  const insecure = options.insecure ?? env.NICEEVAL_INSECURE === "1";
  const guarded = tls.cert && (token || tls.clientCa);
  if (!isLocal(address) && !guarded && !insecure) {
    throw new ConfigError(
      `${address} is beyond loopback, where anyone could run this agent. Set NICEEVAL_TLS_CERT and ` +
        "NICEEVAL_TLS_KEY, with NICEEVAL_TOKEN or NICEEVAL_TLS_CLIENT_CA. On a network that you trust, set NICEEVAL_INSECURE=1.",
    );
  }
  return { address, credentials: credentials(tls), interceptors: token ? [requireToken(token)] : [] };
}

function credentials({ cert, key, clientCa }: NonNullable<ServeOptions["tls"]>): ServerCredentials {
  if (!cert && !key && !clientCa) return ServerCredentials.createInsecure();
  if (!cert || !key)
    throw new ConfigError("TLS needs both NICEEVAL_TLS_CERT and NICEEVAL_TLS_KEY. Set the two.");
  try {
    const pair = { cert_chain: readFileSync(cert), private_key: readFileSync(key) };
    createSecureContext({ cert: pair.cert_chain, key: pair.private_key });
    return ServerCredentials.createSsl(clientCa ? readFileSync(clientCa) : null, [pair], !!clientCa);
  } catch (error) {
    throw new ConfigError(
      `Cannot use ${cert} and ${key} for TLS (${(error as Error).message}). The NICEEVAL_TLS_ variables must name PEM files that belong together.`,
    );
  }
}

/** Checks before any message is read. Health is left open, for load balancers. */
function requireToken(token: string): ServerInterceptor {
  // Digests have one length, so the comparison does not give the token's away either.
  const digest = (text: string) => createHash("sha256").update(text).digest();
  const wanted = digest(`Bearer ${token}`);
  return (method, call) =>
    new ServerInterceptingCall(call, {
      start: (listen) =>
        listen({
          onReceiveMetadata(metadata, next) {
            const given = digest(String(metadata.get("authorization")[0]));
            if (method.path.startsWith("/grpc.health.v1.Health/") || timingSafeEqual(given, wanted))
              next(metadata);
            else call.sendStatus({ code: status.UNAUTHENTICATED, details: "The token is missing or wrong." });
          },
        }),
    });
}
