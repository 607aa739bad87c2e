import type { EngineSettings } from './settings.js';

/** What Keyturn needs to know about an engine without connecting to it. */
export interface EngineFacts {
  /** The engine's name in messages, such as "PostgreSQL". */
  readonly title: string;
  /** Other names that a config, a secret or RDS may use for the engine, in lower case. */
  readonly spellings: readonly string[];
  /** A SQL engine can be declared with `rds`, and its secrets can be attached as AWS's rotation functions left them. */
  readonly isSql: boolean;
  /** The port to connect to when none is declared. Undefined if Keyturn does not connect itself, and needs no `host`. */
  readonly port: number | undefined;
  /** The database to log in to when none is declared. Undefined if a login needs no database. */
  readonly dbname: string | undefined;
  /** The scheme of the `uri` that Keyturn writes into a secret. Undefined if it writes none. */
  readonly uriScheme: string | undefined;
  /**
   * Matches the schemes of the URLs that this engine's drivers accept, such as "jdbc:postgresql". If such a URL in a
   * secret has no port, Keyturn assumes `port`.
   */
  readonly driverSchemes: RegExp;
  /** Words that people put before the keys of a secret, as in `PGHOST` or `mysql_user`, in lower case. */
  readonly keyPrefixes: readonly string[];
  /** The environment variables that the engine's own client reads, each with the key of the secret that fills it. */
  readonly variables: Readonly<Record<string, 'host' | 'port' | 'dbname' | 'username' | 'password' | 'uri'>>;
  /** The most characters that the server allows in a user name. Keyturn's own limit of 63 bytes applies as well. */
  readonly longestUsername: number;
  /** What the keys of a user's `access` name. Absent if the engine has no `access`. */
  readonly schemas?: {
    /** The engine's own word for one. */
    readonly noun: 'schema' | 'database';
    /** Matches those that belong to the server or to its provider. */
    readonly system: RegExp;
    readonly isLegal: (name: string) => boolean;
    /** What `isLegal` asks for, in words. */
    readonly rule: string;
  };
  /** A declaration that asks for an unsupported feature is refused before anything is deployed or changed. */
  readonly supports: {
    /** The `overlap` strategy, in which the old password goes on working for a while. */
    readonly overlap: boolean;
    /** Putting a user in a role. */
    readonly memberships: boolean;
    /** Alternating between NAME and NAME_clone, as AWS's multi-user rotation functions do. */
    readonly clone: boolean;
    /** Closing a user's open connections, for `reset --terminate-sessions`. */
    readonly endingSessions: boolean;
  };
  /** A sentence on what else the server refuses in the same words as a wrong password. */
  readonly otherRefusals?: string;
  /** Set if each node keeps its own users, so that one which is down misses a change. */
  readonly hasSeparateNodes?: boolean;
  /** The keys of `settings.ts` that a database of this engine may have. */
  readonly settings?: readonly (keyof EngineSettings)[];
  /** Whether a password can be set with no `admin` and no earlier password, as through a provider's API. */
  readonly needsNoAdmin?: (database: EngineSettings) => boolean;
  /** Tells apart two users that have the same name, host and port. The text follows the address in messages. */
  readonly realmOf?: (database: EngineSettings) => string | undefined;
  /** What is wrong with a database's declaration, if the engine has rules of its own. */
  readonly refuseDatabase?: (database: DeclaredDatabase) => Refusal | undefined;
  /** The same for one of its users. */
  readonly refuseUser?: (user: DeclaredUser, database: EngineSettings) => Refusal | undefined;
}

/** A key, and the words that follow it in the message, as in `['program', 'needs store']`. */
export type Refusal = readonly [key: string, why: string];

export interface DeclaredDatabase extends EngineSettings {
  /** False for a config with `store`. */
  readonly isDeployed: boolean;
  readonly dbname?: string | undefined;
  readonly replicas?: readonly unknown[] | undefined;
  readonly tls?: unknown;
}

export interface DeclaredUser {
  readonly username: string;
  readonly create: boolean;
  readonly strategy: 'in-place' | 'overlap';
  readonly retireWhenUnused?: boolean | undefined;
  readonly passwordLength: number;
  readonly passwordPolicy?: object | undefined;
  /** Set if Secrets Manager runs the schedule. */
  readonly scheduler?: object | undefined;
}
