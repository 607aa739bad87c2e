/** One login on one server. This is the only file that makes the driver connect. */
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { MongoClient, MongoServerError, Timestamp, type Document, type MongoClientOptions } from 'mongodb';
import * as z from 'zod';
import type { Address, Login } from '../../core/index.js';
import type { Located, TlsSettings } from '../../schema/definition.js';
import { MINUTE, SECOND } from '../../schema/duration.js';
import { KeyturnError } from '../../schema/errors.js';
import { joinHost } from '../../schema/host.js';
import { conceal } from '../../schema/outside-text.js';
import { closeLater } from '../closing.js';
import { tlsOptions } from '../tls.js';
import { within } from '../within.js';
import { isDocumentDb } from './documentdb.js';
import { AUTHENTICATION_FAILED, MECHANISM_UNAVAILABLE, translate } from './errors.js';

export const APP_NAME = 'keyturn';

const CONNECT_SECONDS = 5;
/** The server gives up on a command before we do, so one that we have stopped waiting for does not take effect later. */
const SERVER_TIMEOUT = 5 * SECOND;
const REPLY_TIMEOUT = 7 * SECOND;
const CLOSE_TIMEOUT = SECOND;
/** Keeps the BSON type of each value, so that custom data is copied exactly. */
const EXACT_TYPES = { promoteValues: false, bsonRegExp: true };

const opTimeSchema = z.object({ ts: z.instanceof(Timestamp), t: z.number() });
const helloSchema = z.object({
  isWritablePrimary: z.boolean().default(false),
  /** "isdbgrid" on a mongos. */
  msg: z.string().optional(),
  setName: z.string().optional(),
  me: z.string().optional(),
  primary: z.string().optional(),
  hosts: z.array(z.string()).default([]),
  passives: z.array(z.string()).default([]),
  connectionId: z.number().optional(),
  lastWrite: z.object({ opTime: opTimeSchema, majorityOpTime: opTimeSchema }).optional().catch(undefined),
});

/** What a server says of itself and of its replica set, to anyone. */
export type Hello = z.output<typeof helloSchema>;

/** A login, and the database that holds its user. */
export interface Credentials extends Login {
  readonly source: string;
}

export interface Refusal {
  readonly hello: Hello;
  readonly lacksMechanism: boolean;
}

export class Connection {
  readonly isDocumentDb: boolean;

  /** Without credentials, this only asks the server about itself. */
  static async open(database: Located['database'], address: Address, as?: Credentials): Promise<Connection | Refusal> {
    const options = await optionsFor(database, address, as);
    const logIn = (more?: MongoClientOptions) => greet(address, database.tls, { ...options, ...more }, as);
    let answer = await logIn();
    // DocumentDB may not say which mechanisms a user has. The driver then picks SCRAM-SHA-256, which older ones lack.
    if (answer.error && isDocumentDb(database, answer.hello.hosts)) {
      const second = await logIn({ authMechanism: 'SCRAM-SHA-1' });
      if (!second.error || answer.error.code !== AUTHENTICATION_FAILED) answer = second;
    }
    const { client, hello, error } = answer;
    if (!error) return new Connection(client, database, address, as, hello);
    if (error.code !== AUTHENTICATION_FAILED && error.code !== MECHANISM_UNAVAILABLE)
      throw translate(error, 'a login', address);
    return { hello, lacksMechanism: error.code === MECHANISM_UNAVAILABLE };
  }

  /** `hello` is what the server said just after the login. */
  private constructor(
    private readonly client: MongoClient,
    database: Located['database'],
    readonly address: Address,
    private readonly as: Credentials | undefined,
    readonly hello: Hello,
  ) {
    this.isDocumentDb = isDocumentDb(database, hello.hosts);
  }

  /** Who has logged in, as the server names a user. */
  get actor(): { readonly user: string; readonly db: string } {
    return { user: this.as?.username ?? '', db: this.as?.source ?? '' };
  }

  get name(): string {
    return joinHost(this.address.host, this.address.port);
  }

  /** Fails with a `KeyturnError`. */
  async run(db: string, command: Document, { keepsTypes = false } = {}): Promise<Document> {
    try {
      return await this.client.db(db).command({ ...command, maxTimeMS: SERVER_TIMEOUT }, keepsTypes ? EXACT_TYPES : {});
    } catch (error) {
      throw translate(error, Object.keys(command)[0] ?? '', this.address);
    }
  }

  async helloNow(): Promise<Hello> {
    return helloIn(await this.run('admin', { isMaster: 1 }));
  }

  /** Runs `act`, and then closes the connection. */
  useOnce<Result>(act: (connection: Connection) => Promise<Result>): Promise<Result> {
    return act(this).finally(() => this.close());
  }

  /** Never fails, and does not wait for the server. */
  close(): void {
    closeLater(this.actor.user, within(CLOSE_TIMEOUT, this.client.close()));
  }
}

export function parseReply<Schema extends z.ZodType>(
  schema: Schema,
  reply: unknown,
  command: string,
): z.output<Schema> {
  const { success, data } = schema.safeParse(reply);
  if (success) return data;
  throw new KeyturnError('database-unsupported', `The server's answer to ${command} is not one that MongoDB gives.`);
}

/** Connects and logs in. `error` is the server's own answer to that login, after which the client is closed. */
async function greet(address: Address, tls: TlsSettings, options: MongoClientOptions, as: Credentials | undefined) {
  const client = new MongoClient(`mongodb://${joinHost(address.host, address.port)}`, options);
  let greeting: unknown;
  client.once('serverHeartbeatSucceeded', ({ reply }) => (greeting = reply));
  // The driver would try a closed port or a bad certificate again and again, until its time is up.
  const failure = new Promise<never>((_, reject) =>
    client.once('serverHeartbeatFailed', (event) => reject(event.failure)),
  );
  try {
    return { client, hello: helloIn(await Promise.race([client.db('admin').command({ isMaster: 1 }), failure])) };
  } catch (error) {
    closeLater(as?.username ?? '', within(CLOSE_TIMEOUT, client.close()));
    if (error instanceof MongoServerError) return { client, hello: helloIn(greeting), error };
    throw error instanceof KeyturnError ? error : translate(error, 'a login', address, tls);
  }
}

/** `isMaster` is the older name of `hello`, and the one that every server knows. */
function helloIn(reply: unknown): Hello {
  const fields = (reply ?? {}) as Record<string, unknown>;
  return parseReply(helloSchema, { isWritablePrimary: fields.ismaster, ...fields }, 'isMaster');
}

/**
 * With a direct connection, the driver never goes on to a member that a server names. With no mechanism named, it
 * chooses between the two kinds of SCRAM, and so never looks for a cloud's credentials.
 */
async function optionsFor(
  { host, tls, connectSeconds = CONNECT_SECONDS }: Located['database'],
  address: Address,
  as: Credentials | undefined,
): Promise<MongoClientOptions> {
  const verified = await tlsOptions(tls, host);
  const declaredName = tls.serverName ?? host;
  const names = address.host === host ? [declaredName] : [address.host, declaredName];
  return {
    ...(as && { auth: { username: as.username, password: conceal(as.password) }, authSource: as.source }),
    ...(verified && {
      tls: true,
      rejectUnauthorized: true,
      secureContext: verified.secureContext,
      checkServerIdentity: (_: string, certificate: PeerCertificate) => {
        const mismatches = names.map((name) => checkServerIdentity(name, certificate));
        return mismatches.includes(undefined) ? undefined : mismatches[0];
      },
    }),
    appName: APP_NAME,
    directConnection: true,
    maxPoolSize: 1,
    // A change that the driver sent again by itself would not be covered by the lease.
    retryReads: false,
    retryWrites: false,
    maxAdaptiveRetries: 0,
    serverMonitoringMode: 'poll',
    heartbeatFrequencyMS: 10 * MINUTE,
    connectTimeoutMS: connectSeconds * SECOND,
    serverSelectionTimeoutMS: (connectSeconds + 1) * SECOND,
    socketTimeoutMS: REPLY_TIMEOUT,
  };
}
