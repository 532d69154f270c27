import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { credentials, status } from "@grpc/grpc-js";
import { defineAgent, listen } from "@niceeval/sdk";
import { service } from "grpc-health-check";
import { secure } from "../dist/security.js";
import { host, launch, Runner, SCRIPTED, tempFolder, until } from "./support/runner.js";

function connect(t, address, options) {
  const runner = new Runner(address, options);
  t.after(() => runner.client.close());
  return runner;
}

function certificate(t) {
  const [cert, key] = ["cert", "key"].map((name) => join(tempFolder(t), name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost";
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "pipe" });
  return { cert, key };
}

test("every call needs the token, and health does not", async (t) => {
  const runner = await launch(t);
  const refused = { code: status.UNAUTHENTICATED };
  for (const token of [undefined, "wrong", `${runner.token}x`]) {
    const stranger = connect(t, runner.address, { token });
    await assert.rejects(stranger.describe(), refused);
    await assert.rejects(stranger.open(), refused);
    for (const call of ["send", "teardown"])
      await assert.rejects(stranger.stream(call, {}).toArray(), refused);
  }
  const { client } = connect(t, runner.address);
  const { path, requestSerialize, responseDeserialize } = service.Check;
  const check = async (name) =>
    (
      await promisify(client.makeUnaryRequest.bind(client))(path, requestSerialize, responseDeserialize, {
        service: name,
      })
    ).status;
  assert.deepEqual(
    [await check(""), await check("niceeval.protocol.v1.AgentService")],
    ["SERVING", "SERVING"],
  );
  await runner.open();
  runner.child.kill("SIGTERM");
  await until(async () => (await check("")) === "NOT_SERVING");
});

test("TLS and mutual TLS", async (t) => {
  const [server, client, stranger] = [certificate(t), certificate(t), certificate(t)];
  const describe = ({ address }, ca, own) => {
    const channel = credentials.createSsl(
      readFileSync(ca.cert),
      own && readFileSync(own.key),
      own && readFileSync(own.cert),
    );
    return connect(t, address.replace("127.0.0.1", "localhost"), { channel }).describe();
  };
  const unavailable = { code: status.UNAVAILABLE };
  const tls = await host(t, {}, { tls: server });
  assert.equal((await describe(tls, server)).name, "test");
  await assert.rejects(describe(tls, stranger), unavailable);
  await assert.rejects(tls.describe(), unavailable);
  const mutual = await host(t, {}, { tls: { ...server, clientCa: client.cert } });
  assert.equal((await describe(mutual, server, client)).name, "test");
  await assert.rejects(describe(mutual, server), unavailable);
  await assert.rejects(describe(mutual, server, stranger), unavailable);
  assert.throws(() => secure({ tls: { cert: server.cert, key: client.key } }, {}), /belong together/);
});

test("beyond loopback it wants TLS and a way to know the caller", (t) => {
  const { cert, key } = certificate(t);
  const tls = { NICEEVAL_TLS_CERT: cert, NICEEVAL_TLS_KEY: key };
  assert.equal(secure({}, {}).address, "127.0.0.1:7400");
  for (const listen of ["localhost:1", "127.8.0.1:1", "[::1]:1", "unix:/a"])
    assert.equal(secure({ listen }, {}).address, listen);
  for (const listen of ["0.0.0.0:1", "[::]:1", "127.0.0.1.example:1"]) {
    for (const env of [{}, tls, { NICEEVAL_TOKEN: "t" }, { NICEEVAL_INSECURE: "0" }]) {
      assert.throws(() => secure({ listen }, env), /beyond loopback/);
    }
    for (const env of [
      { ...tls, NICEEVAL_TOKEN: "t" },
      { ...tls, NICEEVAL_TLS_CLIENT_CA: cert },
      { NICEEVAL_INSECURE: "1" },
    ]) {
      assert.equal(secure({ listen }, env).address, listen);
    }
  }
  assert.throws(() => secure({}, { NICEEVAL_TLS_CLIENT_CA: cert }), /needs both/);
});

test("a bad address is one line and exit 2", () => {
  const { status: code, stderr } = spawnSync(process.execPath, [SCRIPTED], {
    env: { NICEEVAL_LISTEN: "7400" },
    encoding: "utf8",
  });
  assert.deepEqual(
    [code, stderr],
    [2, 'Cannot listen on "7400". Set NICEEVAL_LISTEN to host:port or unix:PATH.\n'],
  );
});

test("a live adapter's socket is left alone, and a dead one's is taken over", async (t) => {
  const { address, child, exited } = await launch(t);
  await assert.rejects(
    listen(defineAgent({ name: "second", send() {} }), { listen: address }),
    /Cannot listen/,
  );
  child.kill("SIGKILL");
  await exited;
  assert.equal((await (await host(t, {}, { listen: address })).describe()).name, "test");
});
