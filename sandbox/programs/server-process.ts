/**
 * Runs a throwaway server, such as PostgreSQL or MySQL. Each gets a temporary folder, a free port and a TLS certificate
 * of its own. If this process is root, the server runs as `nobody`.
 */
import { execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  closeSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { isRoot } from './programs.js';

/** The host name in every server's certificate. The certificate is also valid for 127.0.0.1. */
export const CERTIFICATE_NAME = 'db.keyturn.test';

const OWNER = isRoot ? { uid: 65_534, gid: 65_534 } : undefined;
const STARTUP_SECONDS = 60;

export class ServerProcess {
  /**
   * Root uses /tmp, because the server runs as `nobody`, who may not be allowed into root's own temporary folder. The
   * tests name a faster place in KEYTURN_SERVER_FOLDERS.
   */
  readonly folder = mkdtempSync(
    join(process.env.KEYTURN_SERVER_FOLDERS ?? (isRoot ? '/tmp' : tmpdir()), 'keyturn-db-'),
  );
  private child: ChildProcess | undefined;
  private readonly onExit = () => this.child?.kill(this.stopSignal);

  constructor(
    private readonly bin: string,
    private readonly stopSignal: NodeJS.Signals,
  ) {
    const openssl = (...words: string[]) =>
      execFileSync(existsSync(join(bin, 'openssl')) ? join(bin, 'openssl') : 'openssl', words, {
        cwd: this.folder,
        stdio: 'pipe',
      });
    // Use elliptic-curve keys, because an RSA key takes a hundred times as long to make.
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-pkeyopt', 'ec_param_enc:named_curve'];
    const request = (name: string, subject: string) => [
      'req',
      ...key,
      '-nodes',
      '-keyout',
      `${name}.key`,
      '-subj',
      `/CN=${subject}`,
    ];
    this.write(
      'ca.cnf',
      '[req]\ndistinguished_name=dn\nx509_extensions=ca\n[dn]\n[ca]\nbasicConstraints=critical,CA:TRUE\n',
    );
    this.write('server.cnf', `subjectAltName=DNS:${CERTIFICATE_NAME},IP:127.0.0.1\n`);
    openssl(...request('ca', 'Keyturn sandbox CA'), '-config', 'ca.cnf', '-x509', '-days', '30', '-out', 'ca.pem');
    openssl(...request('server', CERTIFICATE_NAME), '-config', 'ca.cnf', '-out', 'server.csr');
    const signing = ['-CA', 'ca.pem', '-CAkey', 'ca.key', '-set_serial', '2', '-days', '30', '-extfile', 'server.cnf'];
    openssl('x509', '-req', '-in', 'server.csr', ...signing, '-out', 'server.pem');
    chmodSync(this.path('server.key'), 0o600);
    if (OWNER) for (const name of ['.', ...readdirSync(this.folder)]) chownSync(this.path(name), OWNER.uid, OWNER.gid);
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  read(name: string): string {
    return readFileSync(this.path(name), 'utf8');
  }

  write(name: string, text: string): string {
    writeFileSync(this.path(name), text);
    if (OWNER) chownSync(this.path(name), OWNER.uid, OWNER.gid);
    return this.path(name);
  }

  run(program: string, words: string[]): void {
    execFileSync(join(this.bin, program), words, { ...this.options, stdio: 'pipe' });
  }

  /**
   * Calls `initialise` to create the folder `data`, which takes MySQL several seconds. The tests avoid that wait by
   * naming a folder in KEYTURN_PREPARED_DATA. Each program's first `data` is then kept there, and later servers start
   * from a copy of it.
   */
  prepareData(initialise: () => void): void {
    const shelf = process.env.KEYTURN_PREPARED_DATA;
    if (!shelf) return initialise();
    const copy = (from: string, to: string) => void execFileSync('cp', ['-Rp', from, to]);
    const prepared = join(shelf, createHash('sha256').update(this.bin).digest('hex'));
    if (existsSync(prepared)) return copy(join(prepared, 'data'), this.folder);

    initialise();
    const draft = mkdtempSync(join(shelf, 'draft-'));
    copy(this.path('data'), draft);
    try {
      renameSync(draft, prepared);
    } catch (error) {
      // Another process may have prepared the same program meanwhile.
      if (!existsSync(prepared)) throw error;
    }
  }

  /** Starts the server, and returns once `probe` succeeds. */
  async start(program: string, words: string[], probe: () => Promise<unknown>): Promise<void> {
    const log = openSync(this.path('log'), 'a');
    const child = spawn(join(this.bin, program), words, {
      ...this.options,
      stdio: ['ignore', log, log],
      detached: true,
    });
    closeSync(log);
    this.child = child;
    process.once('exit', this.onExit);
    for (const end = Date.now() + STARTUP_SECONDS * 1000; ; await setTimeout(25)) {
      try {
        await probe();
        return;
      } catch (error) {
        if (child.exitCode !== null || Date.now() > end)
          throw new Error(`${program} did not start:\n${this.read('log')}`, { cause: error });
      }
    }
  }

  async stop(): Promise<void> {
    const { child } = this;
    process.off('exit', this.onExit);
    if (child?.exitCode !== null || child.signalCode !== null) return;
    child.kill(this.stopSignal);
    await once(child, 'exit');
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private get options() {
    return { ...OWNER, cwd: this.folder, env: { PATH: process.env.PATH, LC_ALL: 'C', HOME: this.folder } };
  }
}

export async function freePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}
