import type { Answer, Report, ServerLogin, Snapshot, Version, VersionName } from '../shared/core/index.js';
import type { FileConsumer } from '../shared/schema/consumers/file.js';
import type { Definition } from '../shared/schema/definition.js';
import type { Finding } from '../shared/schema/finding.js';
import type { MembershipAnswer, MembershipState } from '../shared/memberships/state.js';
import type { Command, MembershipCommand } from '../shared/schema/job.js';
import type { AccessMembership } from '../shared/schema/membership.js';
import type { Attribution, Requester } from '../shared/schema/requester.js';
import type { Imported } from './import-value.js';
import type { Parallelism } from './parallel.js';
import type { Value } from './render/source.js';

/** Where the commands are carried out: by this process on a local store, or by a deployed service. */
export interface Backend {
  readonly kind: 'local' | 'deployed';
  /** The environment variables that hold admin passwords. They are removed for `onEvent`, `reload` and `keyturn run`. */
  readonly privateVariables: string[];
  /** Whether this process may be in the middle of changing a password. */
  isMidChange(): boolean;
  /** Which credentials may be worked on at the same time. */
  parallel(): Promise<Parallelism>;
  /** Who runs the command, as far as that can be found out. It never fails, so that it cannot stop a reset. */
  requester(): Promise<Requester>;
  credentials(): Promise<string[]>;
  /** The databases of a config with a local store, by key. A stack knows a database only through its credentials. */
  readonly databases?: ReadonlyMap<string, Definition['database']>;
  /** Asks such a database for its logins, as its admin. Undefined if it has none. */
  listLogins?(database: string): Promise<ServerLogin[] | undefined>;
  /** The credential's definition and state, as they are stored now. */
  entry(id: string): Promise<Snapshot>;
  /** Returns when the command has been carried out. Unless `waits` is false, a local store outwaits a slow provider. */
  submit(id: string, command: Command, options?: { waits: boolean }): Promise<Answer>;
  /**
   * Runs `onEvent` for each event in the outbox, and returns the failures. A deployed service publishes its own events,
   * so there this does nothing. If another process is running `onEvent` and `waits` is false, the answer is `left`:
   * that process will send these events too.
   */
  deliver(id: string, options: { waits: boolean }): Promise<Answer['failures'] | 'left'>;
  /**
   * Runs the `reload` commands that this process's last job has left owed, and reports how the consumers stand then.
   * Undefined if none was owed, and `left` as for `deliver`. Only a local store has files.
   */
  reload?(id: string, options: { waits: boolean }): Promise<Report | 'left' | undefined>;
  readonly files?: {
    /** Whether the delivered file differs from what this value gives. */
    isOutdated(consumer: FileConsumer, value: Value): Promise<boolean>;
    /** The credential's files that this process has changed since the last call. */
    takeWritten(id: string): string[];
  };
  diagnose(id: string): Promise<Finding[]>;
  /** A version of the secret, by default the current one. */
  read(id: string, version?: VersionName): Promise<Version | undefined>;
  /** Stores a value, and makes it current if it logs in. */
  import(id: string, value: Imported, attribution: Attribution): Promise<Answer>;
  /** Stores the key or the token of a provider's API. */
  importKey(name: string, text: string): Promise<void>;
  readonly memberships: Memberships;
  /**
   * The users that were removed from the config during a grace period. Absent for a deployed service, which retires
   * their old passwords by itself.
   */
  readonly removed?: {
    list(): Promise<RemovedUser[]>;
    /** Ends the old password if that is due. */
    retire(id: string): Promise<Report>;
    /** Stops tracking the removed users for which nothing is left to do. */
    prune(): Promise<void>;
  };
}

export interface RemovedUser {
  readonly id: string;
  /** The end of the grace period. Absent if only an event is left to send. */
  readonly until: number | undefined;
  /** Why the last attempt failed. */
  readonly problem: string | undefined;
  /** Where the user's document is stored, for messages. */
  readonly place: string;
}

export interface Memberships {
  list(): Promise<ListedMembership[]>;
  submit(id: string, command: MembershipCommand): Promise<MembershipAnswer>;
  /**
   * The same store, as if the config declared no membership and no access, so that `apply` takes back what it added.
   * The answer has no `standing` if a pause forbids that. Only a local store has this.
   */
  undeclared?(): Memberships;
}

export interface ListedMembership {
  readonly id: string;
  readonly member: string;
  readonly group: string;
  /** Set for a user's access to a schema, as long as that is declared. */
  readonly access?: AccessMembership | undefined;
  /** `withdrawn` is no longer declared. `stranded` is also that, but cannot be removed: its server left the config. */
  readonly stage: 'pending' | 'applied' | 'withdrawn' | 'stranded';
  readonly state: MembershipState;
  /** The other config files that have applied it in the same local store. */
  readonly otherOwners?: string[];
}
