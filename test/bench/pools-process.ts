/** The source of the fresh process that `pools.ts` measures. It prints the processor time, in ms, of one pool after another. */
export const POOLS_PROCESS = `
  const { Socket } = require('node:net');
  const tls = require('node:tls');
  const rds = require('aws-ssl-profiles');
  const pg = require('pg');
  const { createPgPool, CredentialCache } = require('./dist/client.js');
  const { file, port, ca, count, isGiven, isRdsCa } = JSON.parse(process.argv[1]);

  // Nobody has the key of an RDS CA, so the server's CA joins the bundle.
  if (isRdsCa) for (const bundle of [rds, rds.proxyBundle]) bundle.ca.push(ca);
  // The secret's host only chooses the CAs. Every connection goes to loopback, and expects that name.
  const { checkServerIdentity } = tls;
  tls.checkServerIdentity = (_, certificate) => checkServerIdentity('127.0.0.1', certificate);
  function stream() {
    const socket = new Socket();
    const connect = socket.connect.bind(socket);
    return Object.assign(socket, { connect: () => connect(port, '127.0.0.1') });
  }

  (async () => {
    const ssl = isGiven ? { secureContext: tls.createSecureContext({ ca }) } : undefined;
    const times = [];
    while (times.length < count) {
      const before = process.cpuUsage();
      const pool = createPgPool(pg, new CredentialCache({ file }), { stream, ssl });
      (await pool.connect()).release();
      await pool.end();
      const { user, system } = process.cpuUsage(before);
      times.push((user + system) / 1000);
    }
    console.log(JSON.stringify(times));
  })();`;
