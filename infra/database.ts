import type { Construct, IDependable } from 'constructs';
import { KEY_PATTERN, KEY_RULE } from '../shared/schema/names.js';
import { Credential, type CredentialOptions } from './credential.js';
import type { DatabaseSource } from './database-source.js';
import { Misuse } from './misuse.js';
import { ReadySecret } from './ready-secret.js';
import type { Rotator } from './rotator.js';
import { EventSource } from './subscription.js';

export interface DatabaseOptions {
  readonly source: DatabaseSource;
}

export interface DatabaseProps extends DatabaseOptions {
  readonly rotator: Rotator;
  /**
   * The first half of its credentials' ids.
   * @default - the construct's id
   */
  readonly key?: string;
}

/** A database whose users a rotator looks after. It may be in any stack. */
export class Database extends EventSource {
  readonly key: string;
  readonly rotator: Rotator;
  readonly source: DatabaseSource;
  /** @internal Done when the worker can log in as the admin. */
  readonly _ready: IDependable[];

  constructor(scope: Construct, id: string, { rotator, source, key = id }: DatabaseProps) {
    super(scope, id);
    if (!KEY_PATTERN.test(key)) throw new Misuse(this, `"${key}" is not a valid key; ${KEY_RULE}.`);
    rotator._claim(this, `the database key "${key}"`, 'Give this one another key.');
    this.key = key;
    this.rotator = rotator;
    this.source = source;

    const { network, access } = rotator._parts;
    const { adminSecret, securityGroups = [], dependsOn = [] } = source.options;
    if (securityGroups.length > 0 && !network) {
      throw new Misuse(
        this,
        'the database has security groups, and the rotator is outside any VPC; give the rotator a vpc.',
      );
    }
    this._ready = [
      ...dependsOn,
      ...securityGroups.flatMap((group) => network?.letIn(this, group, source.place.port) ?? []),
      ...(adminSecret ? [adminSecret, ...access.grant(this, ReadySecret.unwrap(adminSecret), 'read')] : []),
    ];
  }

  /** Shorthand for a `Credential` in this stack. */
  addUser(key: string, options: CredentialOptions = {}): Credential {
    return new Credential(this, `User-${key}`, { ...options, database: this, key });
  }

  protected get events() {
    return { bus: this.rotator.eventBus, filter: { deployment: this.rotator.deploymentName, database: this.key } };
  }
}
