/** One look at an RDS master: what RDS says, the secret's current version, a login, and then the first two again. */
import { RDSClient } from '@aws-sdk/client-rds';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { CLIENT_CONFIG } from '../../shared/aws/call.js';
import { describeDatabase, type RdsDatabase } from '../../shared/aws/rds-database.js';
import { impairment } from '../../shared/aws/rds-target.js';
import { SecretsManagerStore } from '../../shared/aws/secrets-manager-store.js';
import { StagingPace } from '../../shared/aws/staging-pace.js';
import type { Version } from '../../shared/core/index.js';
import { systemClock, systemRandom } from '../../shared/job/system.js';
import type { RdsReference } from '../../shared/schema/definition.js';
import { hasCode, KeyturnError, messageOf } from '../../shared/schema/errors.js';
import { UsageError } from '../exit.js';
import { inCallersWords } from './callers-words.js';
import { engineOf, logInAsMaster, type LoginSettings } from './master-login.js';

export interface MasterOptions extends LoginSettings {
  readonly kind: 'cluster' | 'instance';
  readonly id: string;
  readonly region?: string | undefined;
  /** Used only if RDS does not manage the password. */
  readonly secret?: string | undefined;
  readonly logsIn: boolean;
}

/** `awaited` follows the words "waiting for". */
export type Look = Sighting | { readonly awaited: string };

/** A look that found nothing to wait for. */
export interface Sighting {
  /** What `--json` prints. Terraform's `external` data source takes only a flat object of strings. */
  readonly master: Readonly<Record<'secretArn' | 'versionId' | 'username' | 'host' | 'port', string>> & {
    readonly login: 'accepted' | 'unreachable' | 'skipped';
  };
  readonly warning: string | undefined;
  /** Equal for two looks that saw the same. */
  readonly key: string;
  /** Set if the next look may well differ: the database is new, or may be resuming from a pause. */
  readonly mayChange: boolean;
}

/** A database that RDS is not at work on, with the current version of its master's secret. */
interface Idle {
  readonly database: RdsDatabase;
  readonly endpoint: { host: string; port: number };
  readonly secretArn: string;
  readonly version: Version;
  readonly key: string;
}

export class MasterLookout {
  /** The key of the last look whose password the database refused, unless it has accepted one since. */
  private refused: string | undefined;
  private readonly reference: RdsReference;

  private constructor(
    private readonly options: MasterOptions,
    private readonly rds: RDSClient,
    private readonly store: SecretsManagerStore,
  ) {
    this.reference = { kind: options.kind, id: options.id, masterIsAdmin: false };
  }

  static async open(options: MasterOptions): Promise<MasterLookout> {
    const config = { ...CLIENT_CONFIG, ...(options.region && { region: options.region }) };
    const rds = new RDSClient(config);
    await rds.config.region().catch(() => {
      throw new UsageError('No AWS Region is set. Give --region, or set AWS_REGION or a Region in your AWS profile.');
    });
    await rds.config.credentials().catch((error: unknown) => {
      throw new KeyturnError('access-denied', `Cannot find your AWS credentials: ${messageOf(error)}`);
    });
    const pace = new StagingPace(systemClock, systemRandom);
    const store = new SecretsManagerStore(new SecretsManagerClient(config), { deployment: 'local', pace });
    return new MasterLookout(options, rds, store);
  }

  async look(): Promise<Look> {
    const before = await this.readIfIdle();
    if ('awaited' in before) return before;
    const { database, endpoint, secretArn, version, key } = before;
    const answer = this.options.logsIn ? await logInAsMaster(before, this.reference, this.options) : 'skipped';
    if (answer === 'refused') this.refused = key;
    if (answer === 'accepted') this.refused = undefined;

    // A rotation may have begun during the login. A database that did not answer may also be restarting.
    const after = await this.readIfIdle();
    if ('awaited' in after) return after;
    if (after.key !== key) return { awaited: "the master's secret to stay on one version" };
    // A password that was refused does not become good because the database then stops answering.
    if (answer === 'refused' || this.refused === key) {
      const refusal = `the database refuses version ${version.id} of ${secretArn} for "${database.masterUsername}"`;
      return { awaited: `the master password to log in: ${refusal}` };
    }

    const isUnreachable = answer instanceof KeyturnError;
    const login = isUnreachable ? 'unreachable' : answer;
    const [username, host, port] = [database.masterUsername, endpoint.host, String(endpoint.port)];
    return {
      master: { secretArn, versionId: version.id, login, username, host, port },
      warning: isUnreachable
        ? `Keyturn could not log in, so the password is not verified. ${inCallersWords(answer).message}`
        : undefined,
      key: `${key} ${login}`,
      mayChange: database.isNew || (isUnreachable && database.canPause),
    };
  }

  private async readIfIdle(): Promise<Idle | { awaited: string }> {
    const { kind, id, logsIn } = this.options;
    const database = await describeDatabase(this.reference, { rds: this.rds });
    const { status, busyWith, endpoint, masterSecret } = database;
    if (logsIn) engineOf(database);
    if (database.failure) throw database.failure;
    if (database.isStopped && status !== 'starting')
      throw new KeyturnError('database-stopped', `The ${kind} ${id} is ${status}. Start it, and wait again.`);
    if (busyWith || database.isStopped) return { awaited: busyWith ?? `the ${kind}, which is ${status}` };
    const impaired = impairment(this.reference, database);
    if (impaired) throw impaired;
    const secretArn = masterSecret?.arn ?? (await this.namedSecret());
    if (!endpoint) return { awaited: `the ${kind} to have a writer` };

    const version = await this.store.read(secretArn, 'current').catch((error: unknown) => {
      // RDS may name a secret before Secrets Manager shows it.
      if (masterSecret && hasCode(error, 'secret-missing')) return undefined;
      throw error;
    });
    if (!version) return { awaited: `the secret ${secretArn} to exist and have a value` };
    return { database, endpoint, secretArn, version, key: `${database.resourceId} ${secretArn} ${version.id}` };
  }

  private namedSecret(): Promise<string> {
    const { kind, id, secret } = this.options;
    if (secret !== undefined) return this.store.locate(secret);
    throw new UsageError(
      `RDS does not manage the master password of the ${kind} ${id}. Name the secret that holds it with --secret, ` +
        'or let RDS manage it.',
    );
  }
}
