import { Token } from 'aws-cdk-lib';
import type { ISecurityGroup } from 'aws-cdk-lib/aws-ec2';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { IDependable } from 'constructs';
import type { Definition } from '../shared/schema/definition.js';
import { ENGINE_DEFAULTS, findEngine } from '../shared/schema/engine.js';
import * as field from '../shared/schema/fields.js';
import { checkProp, Misuse } from './misuse.js';
import { Tls } from './tls.js';

export interface SourceOptions {
  /**
   * The database to log in to.
   * @default - `postgres`
   */
  readonly dbname?: string;
  /**
   * JSON with the `username` and `password` of a role that may change the users. Its other keys are not read.
   * @default - each user changes its own password, and cannot be created or reset
   */
  readonly adminSecret?: ISecret;
  /** @default Tls.verifyFull() */
  readonly tls?: Tls;
  /**
   * The database's security groups. Each gets an ingress rule for the worker.
   * @default - no rule is added
   */
  readonly securityGroups?: ISecurityGroup[];
  /**
   * What must be deployed before the database can be logged in to.
   * @default - nothing more
   */
  readonly dependsOn?: IDependable[];
}

export interface EndpointOptions extends SourceOptions {
  /** `postgres`, or one of its RDS and common spellings. */
  readonly engine: string;
  /** The writer itself, not a reader or a proxy. */
  readonly host: string;
  /** @default - the engine's usual port */
  readonly port?: number;
}

/** Where a database is, and how to get in. */
export class DatabaseSource {
  /** Any server that the worker can reach. */
  static fromEndpoint(options: EndpointOptions): DatabaseSource {
    if (Token.isUnresolved(options.engine))
      throw new Misuse(undefined, 'engine must be known at synth; write "postgres".');
    const found = findEngine(options.engine);
    if ('problem' in found) throw new Misuse(undefined, `engine: ${found.problem}.`);
    const { engine } = found;
    const { host, port = ENGINE_DEFAULTS[engine].port, dbname = ENGINE_DEFAULTS[engine].dbname } = options;
    checkProp(undefined, 'host', host, field.host);
    checkProp(undefined, 'port', port, field.port);
    checkProp(undefined, 'dbname', dbname, field.sqlName);
    return new DatabaseSource({ engine, host, port, dbname, tls: (options.tls ?? Tls.verifyFull()).settings }, options);
  }

  private constructor(
    readonly place: Omit<Definition['database'], 'adminSecret'>,
    readonly options: SourceOptions,
  ) {}
}
