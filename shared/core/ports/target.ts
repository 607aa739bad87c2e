/**
 * The port to the account whose password changes. Each engine and provider implements it.
 *
 * A capability that a target lacks is spelled out as `'unsupported'`, so that the compiler finds both a target that
 * forgets one and a caller that forgets to handle its absence.
 */
import type { Coordinates } from '../../schema/definition.js';
import type { KeyturnError } from '../../schema/errors.js';
import type { Finding } from '../../schema/finding.js';
import type { Login } from '../../schema/login.js';
import type { Schedule } from '../../schema/schedule.js';

export interface Target {
  /** Names the user and its server. It is the same for every definition of this user on this server. */
  readonly account: string;
  readonly username: string;
  /** What a new secret says besides `username` and `password`. */
  readonly coordinates: Coordinates;
  /** The two logins that take turns under `overlap`, on an engine where a login has only one password. */
  readonly aliases: readonly [string, string] | undefined;
  /** Set if a change cannot keep a password that Keyturn does not know. The target is then never given a `KeptUnknown`. */
  readonly endsUnknownPasswords?: boolean;
  /** A second login that another rotation tool gave the user. */
  readonly clone: Clone | undefined;
  /** Who changes the password, and how to reach them. */
  readonly changer: Changer;
  /** What the database's provider says of it. Undefined for a server that Keyturn knows only by its address. */
  readonly provider: ProviderStatus | undefined;

  /** `refused` is a definite refusal of the password. Anything else that stops the login throws. */
  login(login: Login, options?: LoginOptions): Promise<'accepted' | 'refused'>;
  /**
   * Why a login was refused, as far as the target can tell. `user-missing` is for a user that the definition lets it
   * create. Throws for a cause that a new password would not cure, such as an expired account. Changes nothing.
   */
  explainRefusal(options?: ExplainOptions): Promise<'password' | 'user-missing'>;
  /**
   * How many refused logins in a row lock the account, or Infinity if none do. The target learns that in the course of
   * a login, and says `undefined` until then. Unsupported on an engine that never locks an account.
   */
  readonly lockoutLimit: 'unsupported' | (() => number | undefined);
  /**
   * Whether the server still holds a statement of ours for this user, which may yet take effect: a COMMIT that waits
   * for a standby, for example. It asks as the admin, or else as the user. `refused` means that `ownPassword` was.
   */
  readonly hasOpenChange: 'unsupported' | ((ownPassword?: string) => Promise<boolean | 'refused'>);
  /** The other servers on which the user can have sessions. */
  readonly replicas: 'unsupported' | Replicas;
  /**
   * For an engine whose nodes each keep their own users, so that a node which was away has missed a change. Gives every
   * node the current password, and takes from the others what the declared host no longer has. It changes nothing where
   * nothing is wrong. It puts right the nodes that it can reach, and then throws if there is one that it cannot. Returns
   * the names of those that it has changed.
   */
  readonly alignNodes: 'unsupported' | ((alignment: Alignment) => Promise<string[]>);
  /** The user's open sessions on one server, under any of its logins. It ends within ten seconds. */
  readonly listSessions: 'unsupported' | ((query: SessionQuery) => Promise<SessionList>);
  /**
   * Everyone who may log in to the server, but for the provider's own logins, Keyturn's aliases, and whoever asks: the
   * admin, or else the user with `ownPassword`.
   */
  readonly listLogins: 'unsupported' | ((ownPassword?: string) => Promise<ServerLogin[]>);
}

export interface Alignment {
  /** It has just logged in on the declared host. */
  readonly current: Login;
  /** Set during a grace period. The other nodes then need the host's old password too. */
  readonly isInGrace: boolean;
  /** Reads that old password, for a target that cannot copy it from the host. Undefined if it is not known. */
  readonly readKept: () => Promise<Login | undefined>;
  /** Set if the last change was cut short, so that any node may have only part of it, or not have saved it. */
  readonly mustSave: boolean;
  /** Reads the user's last few passwords, the newest first. A target with no admin needs them for a node that is behind. */
  readonly earlierPasswords: () => Promise<string[]>;
}

export interface ServerLogin {
  readonly username: string;
  /** What gives it an admin's rights, if anything does. The text follows its name, as in "is a superuser". */
  readonly privilege?: string | undefined;
}

export interface SessionQuery {
  /** A replica that `Replicas.list` gave. Absent for the writer. */
  readonly address?: Address | undefined;
  /** For a target that has no admin, and so asks as the user. */
  readonly ownPassword?: string | undefined;
  /** When the current password was set, if that is known, and what `connections.mark` returned then. */
  readonly changedSecondsAgo: number | undefined;
  readonly mark: string | undefined;
}

export interface SessionList {
  readonly sessions: readonly UserSession[];
  /** For a server that logs each login with the password that it has kept: the last since the change. */
  readonly oldPasswordUsedSecondsAgo?: number | undefined;
}

export interface UserSession {
  /** The server's own id for it. */
  readonly id: string;
  readonly login: string;
  readonly application?: string | undefined;
  readonly address?: string | undefined;
  /** Whether it began before the current password was set. Undefined if the server does not show that. */
  readonly isOlder: boolean | undefined;
}

/**
 * The methods work as the admin, or else as the user with `ownPassword`. Each ends within ten seconds, whatever the
 * servers do.
 */
export interface Replicas {
  /** Those that the definition names. A new login must work on each before it becomes current. */
  readonly declared: readonly DeclaredReplica[];
  /** Every server but the writer, each once. */
  list(ownPassword?: string): Promise<Replica[]>;
  /** Connects to a listed server, which may be read-only. Returns how many sessions the user has there afterwards. */
  visit(address: Address, options: { readonly endsSessions: boolean; readonly ownPassword?: string }): Promise<number>;
}

/**
 * `name` is a noun phrase for messages. An address comes from the definition or the provider, or from a server's answer if
 * the definition allows that host. Without one, `obstacle` says in a sentence why the server cannot be visited.
 */
export type Replica = { readonly name: string } & (
  | { readonly address: Address; readonly obstacle?: undefined }
  | { readonly address?: undefined; readonly obstacle: string }
);

export interface DeclaredReplica {
  readonly name: string;
  readonly address: Address;
  /** As the target's own `login`, on this server. */
  readonly login: (login: Login) => Promise<'accepted' | 'refused'>;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface ExplainOptions {
  /**
   * Set by a caller that must know whether the user exists. A target looks for the user through the admin, so it cannot
   * look when the admin's password is refused too. With `mustLook`, it then throws `admin-refused`. Without it, it may
   * answer `password`, because the user's own login was refused either way.
   */
  readonly mustLook?: boolean;
}

export interface LoginOptions {
  /**
   * Set if this password, or too many others, were refused before, and another refusal could lock the account. The
   * target then must not send it unless it knows that it is right. With no other way to find out, it answers `refused`.
   */
  readonly wasRefused?: boolean;
  /**
   * Set for a check, which asks whether the user can get in. Otherwise a login that proves its password and then meets
   * a connection limit is `accepted`. With this it throws, unless the admin shows that the limit is merely full.
   */
  readonly mustGetIn?: boolean;
}

export interface Clone {
  readonly name: string;
  /** Whether the server shows the two as a user and its clone. `possible` is for an engine that cannot tell. */
  isClonePair(): Promise<ClonePair>;
}

export type ClonePair = 'certain' | 'possible' | 'none';

/** Every `open` checks all that can be checked beforehand, and changes nothing. */
export type Changer =
  /** Keyturn sets the password as an admin. */
  | { readonly by: 'admin'; open(): Promise<Session> }
  /** The user sets its own password, so a stored one must work. `fallback` is a way in for when none does. */
  | { readonly by: 'self'; readonly open: OpenAsUser; readonly fallback: Session | 'unsupported' }
  /** The provider generates the password, and shows it once. */
  | { readonly by: 'generator'; open(): Promise<Generator>; readonly asUser: OpenAsUser }
  /** Someone else changes both the password and the secret, and Keyturn may only ask them to. */
  | ({ readonly by: 'owner'; readonly asUser: OpenAsUser } & Owner)
  /** Keyturn only follows this credential, and neither changes it nor asks for a change. */
  | { readonly by: 'nobody' };

export type OpenAsUser = (password: string) => Promise<Session | 'refused'>;

export interface Owner {
  /** Starts a rotation. A repeat with the same token, or while one is running, starts no other. */
  rotate(token: string): Promise<void>;
  /** Has the owner rotate on this schedule, without rotating now. A repeat changes nothing. */
  keepSchedule(schedule: Schedule): Promise<void>;
}

/** An open connection with the right to set the user's password. */
export interface Session {
  /**
   * A password that was set takes effect within this many milliseconds. 0 means at once. If it can take longer, the
   * target must say so meanwhile: its provider is `busyWith` it, or its `login` throws `database-unsettled`.
   */
  readonly lag: number;
  /**
   * For a target that cannot be asked about an open change: how long a `setPassword` may take. Until that is over, a
   * refused login does not show that an unanswered change has failed. The target gets the end as `deadline`.
   */
  readonly longestChange?: number;
  /**
   * Makes `next` work, keeps `kept` working, and ends every other password. A repeat changes nothing more.
   * `unapplied` means that certainly nothing changed. After a throw, nobody knows. `partly` means that the declared host
   * has the change, and that `alignNodes` must finish it.
   */
  setPassword(
    next: Login,
    kept?: Kept | KeptUnknown,
    options?: ChangeOptions,
  ): Promise<'applied' | 'partly' | { unapplied: Error }>;
  /** Unsupported where the user can have only one password at a time. */
  readonly overlap: 'unsupported' | Overlap;
  /** The user's own open sessions on the server. */
  readonly connections: 'unsupported' | Connections;
  /**
   * For `doctor`: tries what a rotation under the declared strategy would do, and leaves nothing changed. Throws what
   * that rotation would fail with. Returns a `warning` for each thing that would work and may surprise, and
   * `skipped` for the check `admin` or `privilege` if it could not try that.
   * `current` is the stored login, if it works.
   */
  readonly rehearse: 'unsupported' | ((current: Login | undefined) => Promise<Finding[]>);
  /**
   * Connects ahead for the login that will verify the new password, which shortens the time in which the current
   * version does not work. What it returns does what the target's `login` does. It never fails, and may be left out.
   */
  preconnect?(login: Login): Promise<Target['login']>;
  /** Never fails, and may be repeated. */
  close(): Promise<void>;
}

export interface Connections {
  count(): Promise<number>;
  end(): Promise<void>;
  /** For a server that does not show when a session began: a text by which `listSessions` tells the later ones. */
  mark?(): Promise<string>;
}

/** What it takes to have two passwords work side by side, on one login or on several. */
export interface Overlap {
  /** Throws if this login cannot be given a password. It is asked before a version is spent on that login. */
  checkLogin(username: string): void;
  /** For a user whose password Keyturn does not know: the login that applications are least likely to be using. */
  idleLogin(): Promise<string>;
  /** Gives one login what it needs to take over from the other. It changes no password, and a repeat nothing more. */
  handOver(to: string, from: string): Promise<void>;
  /** Ends every password but `kept`. A repeat changes nothing. */
  retire(kept: Kept, options?: ChangeOptions): Promise<void>;
}

/** A login that must go on working through a change. */
export interface Kept extends Login {
  /** Whether its password is known to be the last that was set. */
  readonly isNewest: boolean;
}

/**
 * Whatever passwords the user has now must go on working, though Keyturn knows none of them. Only the login that gets
 * the new password may lose its own, and only on an engine where a login has one password.
 */
export interface KeptUnknown {
  readonly username: string;
  readonly password?: undefined;
}

export interface ChangeOptions {
  /**
   * Throws if the job has lost its lease, as after it was frozen. The target calls it just before the message that
   * makes the change take effect, and has the server drop that message if it comes much later. A change that this
   * stops is `unapplied`.
   */
  readonly confirmLease?: () => Promise<void>;
  /** A reset also lifts a lock that refused logins have caused. It lifts no other. */
  readonly isReset?: boolean;
  /** Set if the old password is leaked or lost, so that the change must not wait for a node that is away. */
  readonly isUrgent?: boolean;
  /** For a session with `longestChange`: nothing may take effect after this time, in milliseconds since 1970. */
  readonly deadline?: number | undefined;
  /** Set if sessions of the user that stand in the way are to be ended. Otherwise the error names them. */
  readonly endsSessions?: boolean;
}

/** A provider's API that replaces the password with one of its own making. */
export interface Generator {
  /** A generated password takes effect within about this many milliseconds. */
  readonly lag: number;
  /**
   * A repeat generates another password, and ends the one before. `unapplied` means that certainly nothing changed.
   * After a throw, nobody knows.
   */
  generate(): Promise<Generated | { unapplied: Error }>;
}

export interface Generated {
  readonly password: string;
  /** Set if an earlier attempt went unanswered, and so may yet take effect. */
  readonly isInDoubt?: boolean;
}

export interface ProviderStatus {
  /** What messages call the provider. */
  readonly name: string;
  /** Differs after the database was created anew or restored. */
  readonly incarnation: string;
  readonly createdAt: number;
  /** Whether the database pauses when idle, so that a login costs money. */
  readonly canPause: boolean;
  /** What the provider is still at work on. */
  readonly busyWith?: string | undefined;
  /** Whether that work includes the master password. */
  readonly isRotating?: boolean;
  /** What is wrong though the password may work. */
  readonly fault?: KeyturnError | undefined;
  /** Set where the provider, not the definition, says which secret holds the password. */
  readonly secret?: string | undefined;
  /** Whether the provider alone writes that secret, and keeps its schedule. */
  readonly ownsSecret?: boolean;
  /**
   * Asks whether scheduled rotations should wait, as while a copy that is to replace the database would miss them.
   * Returns what they wait for, as a noun phrase.
   */
  readonly whyDefer?: () => Promise<string | undefined>;
}

/**
 * How much it matters that a database is waited for. `routine` work may be put off. A `retry` needs an answer, which may
 * be one that another job has just had. `urgent` work needs its own.
 */
export type Priority = 'routine' | 'retry' | 'urgent';
