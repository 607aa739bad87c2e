import { Annotations, CfnOutput, Duration, Stack, type StackProps } from 'aws-cdk-lib';
import { EventBus } from 'aws-cdk-lib/aws-events';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';
import { databaseOf } from '../shared/schema/config-declarations.js';
import type { ReadConfig } from '../shared/schema/config-file.js';
import { keysOf } from '../shared/schema/config-memberships.js';
import type { AttachedSecretConfig } from '../shared/schema/config-secrets.js';
import type { Config, DatabaseConfig, UserConfig } from '../shared/schema/config.js';
import { parseDuration } from '../shared/schema/duration.js';
import { settingsOf } from '../shared/schema/engines/index.js';
import { DEFAULT_SCHEDULE } from '../shared/schema/schedule.js';
import { AttachedRotation } from './attached-rotation.js';
import type { Database } from './database.js';
import { Membership } from './membership.js';
import { DatabaseSource } from './options/database-source.js';
import { RotationTiming } from './options/rotation-timing.js';
import type { EndpointOptions } from './options/source-options.js';
import { Strategy } from './options/strategy.js';
import { Tls } from './options/tls.js';
import { ConfigClusters } from './private/config-clusters.js';
import { ConfigImports } from './private/config-imports.js';
import { Misuse } from './private/validate.js';
import { Proxmox } from './proxmox.js';
import { Rotator } from './rotator.js';

/** A stack may have 500 resources. Each user takes three, and the rotator needs the rest. */
const MAX_USERS = 140;

/** The stack that a config file describes. It needs no credentials and no lookups to synthesize. */
export class ConfigStack extends Stack {
  readonly rotator: Rotator;
  private readonly imports = new ConfigImports(this, 'Imports');
  private readonly clusters: ConfigClusters;

  constructor(scope: Construct, config: ReadConfig, props?: StackProps) {
    const { aws = {}, databases, secrets = {}, store } = config;
    super(scope, aws.stackName ?? 'Keyturn', { description: 'Keyturn rotates database credentials', ...props });
    if (store)
      throw new Misuse(
        this,
        'a config with store: is run by "keyturn apply", not deployed. Remove store to describe a stack.',
      );
    for (const warning of config.reading?.warnings ?? []) Annotations.of(this).addWarningV2('keyturn:config', warning);
    const counts = Object.values(databases).map(({ users = {}, rds }) => Object.keys(users).length + (rds ? 1 : 0));
    const users = counts.reduce((sum, count) => sum + count, Object.keys(secrets).length);
    if (users > MAX_USERS) {
      throw new Misuse(
        this,
        `${users} users do not fit in one stack. Keep ${MAX_USERS} to a config file, each with its own stackName.`,
      );
    }
    this.rotator = new Rotator(this, 'Rotator', {
      ...(aws.vpc && this.imports.network(aws.vpc)),
      securityGroups: aws.securityGroupIds?.map((id) => this.imports.securityGroup(id)),
      encryptionKey: this.imports.key(aws.kmsKeyArn),
      eventBus:
        aws.eventBusArn === undefined ? undefined : EventBus.fromEventBusArn(this.imports, 'Bus', aws.eventBusArn),
      alarmTopic:
        aws.alarmTopicArn === undefined ? undefined : Topic.fromTopicArn(this.imports, 'Topic', aws.alarmTopicArn),
      permissionsBoundary:
        aws.permissionsBoundaryArn === undefined
          ? undefined
          : ManagedPolicy.fromManagedPolicyArn(this.imports, 'Boundary', aws.permissionsBoundaryArn),
      archiveEvents: aws.archiveEvents,
      secretNamePrefixes: aws.secretNamePrefixes,
      secretsManagerRotation: aws.secretsManagerRotation,
    });
    this.clusters = new ConfigClusters(this.rotator, this.imports, config);
    const servers = new Map<string, Database>();
    for (const [key, declared] of Object.entries(databases)) {
      const { master, allowAdminRoles } = declared;
      const database = this.rotator.addDatabase(key, {
        source: this.source(declared),
        allowAdminRoles,
        master: master && {
          mode: master.mode,
          schedule: master.schedule === undefined ? undefined : timingOf(master),
          checkEvery: intervalOf(master.checkEvery),
          maxAge: durationOf(master.maxAge),
        },
      });
      for (const [userKey, user] of Object.entries(declared.users ?? {})) this.addUser(database, userKey, user ?? {});
      servers.set(key, database);
    }
    for (const [key, secret] of Object.entries(secrets)) this.attach(key, secret);
    this.addMemberships(config, servers);
  }

  /** A membership's construct id is made from its content, so reordering the list in the config changes no resource. */
  private addMemberships({ memberships, proxmox = {} }: Config, databases: Map<string, Database>): void {
    const clusters = new Map(
      Object.entries(proxmox).map(([key, { tokenSecret, kmsKeyArn, ...rest }]) => [
        key,
        new Proxmox(this, `Proxmox-${key}`, {
          ...rest,
          key,
          rotator: this.rotator,
          tokenSecret: this.imports.secret(tokenSecret, kmsKeyArn),
        }),
      ]),
    );
    for (const entry of memberships ?? []) {
      const { username = '', role = '', group } = entry;
      const { key, user } = keysOf(entry);
      const id = `Membership ${JSON.stringify([key, user, username, role, group]).replaceAll('/', '\\u002f')}`;
      if (this.node.tryFindChild(id)) continue;
      const [cluster, database] = [clusters.get(key), databases.get(key)];
      const credential = database?._users.find(({ credentialId }) => user && credentialId === entry.credential);
      const checkEvery = intervalOf(entry.checkEvery);
      if (group !== undefined && cluster) new Membership(this, id, { proxmox: cluster, username, group, checkEvery });
      else if (credential) new Membership(this, id, { credential, role, checkEvery });
      else if (database) new Membership(this, id, { database, username, role, checkEvery });
    }
  }

  private source(declared: DatabaseConfig): DatabaseSource {
    const { engine, host, rds, stackit, port, dbname, tls, admin, master, consumers, replicas, securityGroupIds } =
      declared;
    const options = {
      engine,
      port,
      dbname,
      consumers,
      replicas,
      tls: tlsOf(tls),
      adminSecret: admin?.secret === undefined ? undefined : this.imports.secret(admin.secret, admin.kmsKeyArn),
      securityGroups: securityGroupIds?.map((id) => this.imports.securityGroup(id)),
    };
    if (stackit)
      return DatabaseSource.fromStackit({
        ...options,
        ...stackit,
        host,
        keySecret: this.imports.secret(stackit.keySecret, stackit.kmsKeyArn),
      });
    if (!rds) {
      const { timeout, ...settings } = settingsOf(databaseOf(declared).engine, declared);
      const all = { ...options, ...settings, host, timeout: durationOf(timeout) };
      // The config's schema has seen to it that the engine has the keys that it needs.
      return DatabaseSource.fromEndpoint(all as EndpointOptions);
    }
    const masterSecret =
      master?.secret === undefined ? undefined : this.imports.secret(master.secret, master.kmsKeyArn);
    const rdsOptions = { ...options, masterSecret, masterSecretKey: this.imports.key(master?.kmsKeyArn) };
    if (rds.globalCluster !== undefined) return DatabaseSource.fromGlobalCluster(rds.globalCluster, rdsOptions);
    return rds.cluster === undefined
      ? DatabaseSource.fromInstanceIdentifier(rds.instance ?? '', rdsOptions)
      : DatabaseSource.fromClusterIdentifier(rds.cluster, rdsOptions);
  }

  private addUser(database: Database, key: string, user: UserConfig): void {
    const { username, stackitUserId, create, onDrift, password, rotateWhenChanged, checkEvery, scheduler, takeOver } =
      user;
    const credential = database.addUser(key, {
      username,
      stackitUserId,
      create,
      access: user.access,
      onDrift,
      onUnknownPassword: user.onUnknownPassword,
      secretKeys: user.secretKeys,
      scheduler,
      takeOver,
      password,
      rotateWhenChanged,
      strategy: strategyOf(user),
      consumers: user.consumers,
      // A config that has no store has no files.
      deliver: user.deliver?.flatMap((entry) =>
        'file' in entry ? [] : 'kubernetes' in entry ? this.clusters.deliveryOf(entry) : entry,
      ),
      maxAge: durationOf(user.maxAge),
      retireWhenUnused: user.retireWhenUnused,
      secretName: user.secretName,
      replicaRegions: user.replicaRegions?.map((each) =>
        typeof each === 'string' ? each : { region: each.region, encryptionKey: this.imports.key(each.kmsKeyArn) },
      ),
      secret: user.secret === undefined ? undefined : this.imports.secret(user.secret, user.kmsKeyArn),
      schedule: timingOf(user),
      checkEvery: intervalOf(checkEvery),
    });
    new CfnOutput(credential, 'SecretArn', {
      value: credential.secret.secretArn,
      description: credential.credentialId,
    });
  }

  private attach(key: string, declared: AttachedSecretConfig): void {
    const { secret, kmsKeyArn, admin, credentialId = `secrets/${key}`, tls, checkEvery, securityGroupIds } = declared;
    new AttachedRotation(this, `Secret-${key}`, {
      ...declared,
      rotator: this.rotator,
      credentialId,
      secret: this.imports.secret(secret, kmsKeyArn),
      adminSecret: admin && this.imports.secret(admin.secret, admin.kmsKeyArn),
      strategy: declared.strategy && strategyOf(declared),
      schedule: timingOf(declared),
      maxAge: durationOf(declared.maxAge),
      checkEvery: intervalOf(checkEvery),
      securityGroups: securityGroupIds?.map((id) => this.imports.securityGroup(id)),
      tls: tls && tlsOf(tls),
    });
  }
}

function tlsOf(tls: DatabaseConfig['tls']): Tls {
  return tls === 'disable' ? Tls.disable() : Tls.verifyFull(typeof tls === 'object' ? tls : {});
}

function strategyOf(user: Pick<UserConfig, 'strategy' | 'retireAfter'>): Strategy {
  const retireAfter = durationOf(user.retireAfter);
  return user.strategy === 'overlap' ? Strategy.overlap({ retireAfter }) : Strategy.inPlace({ retireAfter });
}

function durationOf(text: string | undefined): Duration | undefined {
  return text === undefined ? undefined : Duration.millis(parseDuration(text));
}

function intervalOf(text: string | undefined): Duration | 'never' | undefined {
  return text === 'never' ? text : durationOf(text);
}

function timingOf({
  schedule = DEFAULT_SCHEDULE,
  timeZone,
  window,
}: Pick<UserConfig, 'schedule' | 'timeZone' | 'window'>): RotationTiming {
  return RotationTiming.expression(schedule, { timeZone, window: durationOf(window) });
}
