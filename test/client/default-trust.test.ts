/** A pool with no TLS settings first tries a part of the default CAs. All of them must stay trusted, and no other. */
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import rds from 'aws-ssl-profiles';
import { describe, expect, it } from 'vitest';
import { rdsRegionOf, regionalCas } from '../../client/default-cas.js';
import { describeEngines } from '../support/engines.js';
import { addUser } from '../support/servers.js';

/**
 * Opens three connections at once through each of two pools, and prints the number of CAs in each TLS context that was
 * built. Nobody has the key of an RDS CA, so `rdsCa` joins the bundle as one.
 */
const APPLICATION = `
  const tls = require('node:tls');
  const { engine, file, rdsCa } = JSON.parse(process.argv[1]);
  if (rdsCa) require('aws-ssl-profiles').ca.push(rdsCa);
  const [contexts, create] = [[], tls.createSecureContext];
  tls.createSecureContext = (options) => (contexts.push(options.ca?.length ?? 'built in'), create(options));
  const { createPgPool, createMysqlPool, CredentialCache } = require('./dist/client.js');
  async function use() {
    const cache = new CredentialCache({ file });
    const pool = engine === 'postgres' ? createPgPool(require('pg'), cache) : createMysqlPool(require('mysql2/promise'), cache);
    const results = await Promise.allSettled([1, 2, 3].map(() => pool.query('SELECT 1')));
    await pool.end();
    return results.map(({ reason }) => reason?.message ?? 'connected');
  }
  (async () => console.log(JSON.stringify({ outcomes: [...new Set([...await use(), ...await use()])], contexts })))();`;

describeEngines('default TLS on', (server) => {
  async function connect({ rdsCa, env, host = server.db.host }) {
    const { db, engine, postgres } = server;
    const secret = { ...(await addUser(server)), host, port: db.port, dbname: postgres && 'postgres' };
    const words = [
      '-e',
      APPLICATION,
      JSON.stringify({ engine, rdsCa, file: db.process.write('secret', JSON.stringify(secret)) }),
    ];
    const { stdout } = await promisify(execFile)(process.execPath, words, { env: { ...process.env, ...env } });
    return JSON.parse(stdout);
  }

  it("parses no CA for a server that Node's own store verifies", async () => {
    const env = { NODE_EXTRA_CA_CERTS: server.db.process.path('ca.pem') };
    expect(await connect({ env })).toEqual({ outcomes: ['connected'], contexts: ['built in'] });
  });

  it('trusts an RDS CA behind another name, and parses the whole list once for all pools', async () => {
    expect(await connect({ rdsCa: server.db.ca })).toEqual({
      outcomes: ['connected'],
      contexts: ['built in', expect.any(Number)],
    });
  });

  it('refuses an unknown CA, and a certificate for another name', async () => {
    expect((await connect({})).outcomes).toEqual([expect.stringMatching(/unable to verify|self.signed/)]);
    const { outcomes } = await connect({ rdsCa: server.db.ca, host: 'localhost' });
    expect(outcomes).toEqual([expect.stringContaining('does not match')]);
  });
});

describe('an RDS host name', () => {
  const nameOf = (pem) => /CN=(.*)/.exec(new X509Certificate(pem).subject)[1];

  it("selects its Region's CAs and those of RDS Proxy", () => {
    const region = rdsRegionOf('Orders.cluster-abc123.EU-West-1.rds.amazonaws.com.');
    expect(regionalCas(region).map(nameOf).sort()).toEqual([
      ...['ECC384', 'RSA2048', 'RSA4096'].map((kind) => `Amazon RDS eu-west-1 Root CA ${kind} G1`),
      ...rds.proxyBundle.ca.map(nameOf).sort(),
    ]);
    expect(rdsRegionOf('db.eu-west-1.rds.amazonaws.com.example.com')).toBeUndefined();
  });

  it('finds each current CA of the bundle', () => {
    const current = rds.ca.flatMap(
      (pem) =>
        /^Amazon RDS (\S+) Root CA \w+ G1$/
          .exec(nameOf(pem))
          ?.slice(1)
          .map((region) => ({ pem, region })) ?? [],
    );
    expect(current.length).toBeGreaterThan(60);
    for (const { pem, region } of current) expect(regionalCas(region), region).toContain(pem);
  });
});
