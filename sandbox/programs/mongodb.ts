import { randomBytes, randomUUID } from 'node:crypto';
import { chmodSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { MongoClient, MongoServerError, type Document, type MongoClientOptions, type RunCommandOptions } from 'mongodb';
import type { Login } from './postgres.js';
import { freePort, ServerProcess } from './server-process.js';

const SET_NAME = 'sandbox';
const AUTHENTICATION_FAILED = 18;
/** The lowest iteration counts that the server allows make a login three times as fast. */
const PARAMETERS = ['scramIterationCount=5000', 'scramSHA256IterationCount=5000', 'enableTestCommands=1'];
const OPTIONAL_CERTIFICATES = '--tlsAllowConnectionsWithoutCertificates';
const STORAGE = ['--wiredTigerCacheSizeGB=0.25', '--setParameter=diagnosticDataCollectionEnabled=false'];

/** The privileges that docs/mongodb.md gives the admin, for users in `admin` whose roles are in `admin` and `orders`. */
export const ADMIN_PRIVILEGES = [
  { resource: { db: 'admin', collection: '' }, actions: ['viewUser', 'changePassword'] },
  {
    resource: { db: 'admin', collection: '' },
    actions: ['createUser', 'changeCustomData', 'setAuthenticationRestriction'],
  },
  { resource: { db: 'admin', collection: '' }, actions: ['grantRole', 'revokeRole'] },
  { resource: { db: 'orders', collection: '' }, actions: ['grantRole', 'revokeRole'] },
  { resource: { cluster: true }, actions: ['inprog'] },
];

/**
 * A real MongoDB on a loopback port, which takes TLS and plain text, and logs every command. `remove` deletes all its
 * files.
 */
export class MongoDb {
  readonly host = '127.0.0.1';
  readonly process: ServerProcess;
  readonly superuser: Login;
  private boss: MongoClient | undefined;

  /** A single server. `bin` is the folder that holds `mongod`. */
  static async start(bin: string, flags: string[] = []): Promise<MongoDb> {
    return new MongoDb(bin, await freePort()).startAlone([OPTIONAL_CERTIFICATES, ...flags]);
  }

  /** A single server that requires a certificate from its own CA of each client that uses TLS. */
  static async startRequiringCertificates(bin: string): Promise<MongoDb> {
    return new MongoDb(bin, await freePort()).startAlone([]);
  }

  /**
   * A replica set, whose first member is the primary. No other is elected unless a test asks for it. The members know
   * each other as `localhost`, which is not among the names in their certificate.
   */
  static async startSet(bin: string, size = 3, flags: string[] = []): Promise<[MongoDb, ...MongoDb[]]> {
    const first = new MongoDb(bin, await freePort());
    const members: [MongoDb, ...MongoDb[]] = [first];
    while (members.length < size) members.push(new MongoDb(bin, await freePort(), first));
    await removingOnFailure(members, async () => {
      const words = [
        `--replSet=${SET_NAME}`,
        '--oplogSize=16',
        '--keyFile=member.key',
        OPTIONAL_CERTIFICATES,
        ...flags,
      ];
      await Promise.all(members.map((member) => member.launch('mongod', words)));
      const config = (version: number, electionTimeoutMillis: number, priority: number) => ({
        ...{ _id: SET_NAME, version, configsvr: flags.includes('--configsvr') },
        members: members.map(({ port }, _id) => ({ _id, host: `localhost:${port}`, priority: _id ? priority : 1 })),
        settings: {
          heartbeatIntervalMillis: 200,
          electionTimeoutMillis,
          catchUpTimeoutMillis: 0,
          chainingAllowed: false,
        },
      });
      // Nobody may call an election before there is a user, so the first one must come by itself, and soon.
      await first.runAs(undefined, { replSetInitiate: config(1, 2500, 0) });
      await until(async () => (await first.runAs(undefined, { hello: 1 })).isWritablePrimary === true);
      await first.setUp(size);
      await first.run({ replSetReconfig: config(2, 600_000, 1) });
    });
    return members;
  }

  /** `relative` is a server of the same deployment, whose certificate, key file and superuser this one shares. */
  private constructor(
    private readonly bin: string,
    readonly port: number,
    relative?: MongoDb,
  ) {
    const process = (this.process = new ServerProcess(bin, 'SIGKILL'));
    this.superuser = relative?.superuser ?? { username: 'boss', password: randomUUID() };
    const own = {
      'ca.pem': process.read('ca.pem'),
      'identity.pem': process.read('server.pem') + process.read('server.key'),
      'member.key': randomBytes(24).toString('base64'),
    };
    for (const [name, text] of Object.entries(own))
      chmodSync(process.write(name, relative?.process.read(name) ?? text), 0o600);
  }

  get ca(): string {
    return this.process.read('ca.pem');
  }

  get log(): string {
    return this.process.read('log');
  }

  /** Starts a mongos. This server must be the primary of a set started with `--configsvr`, and becomes the one shard. */
  async startRouter(): Promise<MongoDb> {
    const router = new MongoDb(this.bin, await freePort(), this);
    const words = [`--configdb=${SET_NAME}/localhost:${this.port}`, '--keyFile=member.key', OPTIONAL_CERTIFICATES];
    await removingOnFailure([router], async () => {
      await router.launch('mongos', words);
      await router.run({ transitionFromDedicatedConfigServer: 1 });
    });
    return router;
  }

  /** A client of this server alone, with one connection for commands. It connects at its first command. */
  client(login: Login | undefined, options: MongoClientOptions = {}): MongoClient {
    return new MongoClient(`mongodb://${this.host}:${this.port}`, {
      ...(login && { auth: { username: login.username, password: login.password }, authSource: 'admin' }),
      ...{ directConnection: true, maxPoolSize: 1, serverMonitoringMode: 'poll', minHeartbeatFrequencyMS: 20 },
      ...options,
    });
  }

  /** Runs a command as the superuser. */
  run(command: Document, db = 'admin', options: RunCommandOptions = {}): Promise<Document> {
    return (this.boss ??= this.client(this.superuser, { maxPoolSize: 5 })).db(db).command(command, options);
  }

  async runAs(login: Login | undefined, command: Document, options?: MongoClientOptions): Promise<Document> {
    const client = this.client(login, options);
    return client
      .db('admin')
      .command(command)
      .finally(() => client.close());
  }

  /** Tries to log in. Returns false if the server refuses the password, and throws for any other failure. */
  async accepts(login: Login, authSource = 'admin'): Promise<boolean> {
    try {
      await this.runAs(login, { ping: 1 }, { authSource });
      return true;
    } catch (error) {
      if (error instanceof MongoServerError && error.code === AUTHENTICATION_FAILED) return false;
      throw error;
    }
  }

  /** Creates an admin that has these privileges and no others. */
  async addAdmin(username: string, privileges: Document[] = ADMIN_PRIVILEGES): Promise<Login> {
    const password = randomUUID();
    await this.run({ createRole: `${username}_role`, privileges, roles: [] });
    await this.run({ createUser: username, pwd: password, roles: [`${username}_role`] });
    return { username, password };
  }

  /** Creates a user that may use the database `orders`, and change its own password. */
  async addUser(username: string, password: string, fields: Document = {}): Promise<void> {
    const roles = [{ role: 'readWrite', db: 'orders' }, 'ownPassword'];
    await this.run({ createUser: username, pwd: password, roles, ...fields });
  }

  async allowOwnChange(username: string): Promise<void> {
    await this.run({ grantRolesToUser: username, roles: ['ownPassword'] });
  }

  /** Changes a password as a person would by hand. */
  async setPassword(username: string, password: string): Promise<void> {
    await this.run({ updateUser: username, pwd: password });
  }

  /** One connection, which `isAlive` as long as it is still logged in. */
  async openSession(login: Login, appName = 'shop') {
    const client = this.client(login, { appName });
    const status = () => client.db('admin').command({ connectionStatus: 1 });
    await status();
    const isLoggedIn = ({ authInfo }: Document) =>
      (authInfo as { authenticatedUsers: [] }).authenticatedUsers.length > 0;
    return { client, isAlive: () => status().then(isLoggedIn, () => false), end: () => client.close() };
  }

  /** Makes this member the primary. */
  elect(): Promise<void> {
    return until(async () => {
      // This fails until enough members have caught up and can vote.
      await this.run({ replSetStepUp: 1 }).catch(() => undefined);
      return (await this.run({ hello: 1 })).isWritablePrimary === true;
    });
  }

  /** Stops or resumes this member's copying from the primary. It goes on voting. */
  async setReplicating(isOn: boolean): Promise<void> {
    await this.run({ configureFailPoint: 'stopReplProducer', mode: isOn ? 'off' : 'alwaysOn' });
  }

  async remove(): Promise<void> {
    await this.boss?.close();
    await this.process.remove();
  }

  private async startAlone(flags: string[]): Promise<MongoDb> {
    await removingOnFailure([this], () => this.launch('mongod', ['--auth', ...flags]).then(() => this.setUp()));
    return this;
  }

  private launch(program: 'mongod' | 'mongos', flags: string[]): Promise<void> {
    const words = [
      ...[`--bind_ip=${this.host}`, `--port=${this.port}`, '--nounixsocket', '--slowms=-1'],
      ...['--tlsMode=allowTLS', '--tlsCertificateKeyFile=identity.pem', '--tlsCAFile=ca.pem'],
      ...PARAMETERS.map((parameter) => `--setParameter=${parameter}`),
      ...(program === 'mongod' ? [`--dbpath=${this.process.folder}`, ...STORAGE] : []),
      ...flags,
    ];
    return this.process.start(program, words, () =>
      this.runAs(undefined, { ping: 1 }, { serverSelectionTimeoutMS: 500 }),
    );
  }

  /** A server with no users lets a client on loopback create the first. */
  private async setUp(members = 1): Promise<void> {
    const { username, password } = this.superuser;
    await this.runAs(undefined, { createUser: username, pwd: password, roles: ['root'] });
    const privileges = [{ resource: { db: '', collection: '' }, actions: ['changeOwnPassword'] }];
    await this.run({ createRole: 'ownPassword', privileges, roles: [], writeConcern: { w: members } });
  }
}

async function removingOnFailure(servers: MongoDb[], start: () => Promise<void>): Promise<void> {
  try {
    await start();
  } catch (error) {
    await Promise.all(servers.map((server) => server.remove()));
    throw error;
  }
}

async function until(isElected: () => Promise<boolean>): Promise<void> {
  for (const end = Date.now() + 60_000; !(await isElected()); await setTimeout(50))
    if (Date.now() > end) throw new Error('The replica set has not elected its primary within a minute.');
}
