/** Asks RDS about a database, and describes an instance, a cluster and a global database in the same shape. */
import {
  DescribeDBClustersCommand,
  DescribeDBInstancesCommand,
  DescribeGlobalClustersCommand,
  type DBCluster,
  type DBInstance,
  type DescribeDBInstancesMessage,
  type GlobalCluster,
} from '@aws-sdk/client-rds';
import { KeyturnError } from '../schema/errors.js';
import { clientFor, only, rdsError, resourceOf, unlessMissing, type RdsOptions, type Resource } from './rds-api.js';
import { classOf, isNew, type StatusClass } from './rds-status.js';

export interface RdsDatabase {
  /** The cluster or the instance. For a global database, this and all that follows is about its primary cluster. */
  readonly resource: Resource;
  readonly resourceId: string;
  readonly engine: string;
  readonly createdAt: number;
  /** Whether it, or its writer, was created or restored within the last hour. */
  readonly isNew: boolean;
  readonly status: string;
  /** Absent until there is a writer to connect to. */
  readonly endpoint: { host: string; port: number } | undefined;
  readonly dbname: string | undefined;
  readonly masterUsername: string;
  /** Present if RDS manages the master password. */
  readonly masterSecret: { arn: string; status: string } | undefined;
  readonly canPause: boolean;
  /** What RDS is still at work on. */
  readonly busyWith: string | undefined;
  readonly isStopped: boolean;
  /** Set if the database, or its writer, is in a status that only a person can end. */
  readonly failure: KeyturnError | undefined;
  /** Whether a change other than a password waits for the maintenance window. */
  readonly hasQueuedChanges: boolean;
  /** Set for a global database. `host` leads to the writer, in whichever Region that is. */
  readonly global?: { readonly id: string; readonly host: string | undefined };
}

/** A cluster or an instance, with what messages call it. */
interface Part {
  readonly name: string;
  readonly status: string;
  readonly class: StatusClass;
}

export async function describeDatabase(resource: Resource, options: RdsOptions): Promise<RdsDatabase> {
  try {
    if (resource.kind === 'global-cluster') return await fromGlobal(await globalCluster(resource.id, options), options);
    if (resource.kind === 'instance') return { ...fromInstance(await instance(resource, options)), resource };
    return { ...fromCluster(await cluster(resource, options), await instancesOf(resource, options)), resource };
  } catch (error) {
    throw rdsError(error, resource, 'describe');
  }
}

/** What an instance or a cluster is part of, if anything: a cluster, or a global database. */
export async function parentOf(resource: Resource, options: RdsOptions): Promise<Resource | undefined> {
  const isInstance = resource.kind === 'instance';
  const found = isInstance
    ? instance(resource, options).then((each) => each.DBClusterIdentifier)
    : cluster(resource, options).then((each) => each.GlobalClusterIdentifier);
  const id = await found.catch(unlessMissing(resource));
  return id ? { kind: isInstance ? 'cluster' : 'global-cluster', id } : undefined;
}

export async function globalCluster(id: string, options: RdsOptions): Promise<GlobalCluster> {
  const command = new DescribeGlobalClustersCommand({ GlobalClusterIdentifier: id });
  return only((await clientFor(options).send(command, options)).GlobalClusters);
}

export async function cluster({ id, region }: Resource, options: RdsOptions): Promise<DBCluster> {
  const command = new DescribeDBClustersCommand({ DBClusterIdentifier: id });
  return only((await clientFor(options, region).send(command, options)).DBClusters);
}

export async function instance({ id, region }: Resource, options: RdsOptions): Promise<DBInstance> {
  return only(await instances({ DBInstanceIdentifier: id }, region, options));
}

export function instancesOf({ id, region }: Resource, options: RdsOptions): Promise<DBInstance[]> {
  return instances({ Filters: [{ Name: 'db-cluster-id', Values: [id] }] }, region, options);
}

async function instances(input: DescribeDBInstancesMessage, region: string | undefined, options: RdsOptions) {
  return (await clientFor(options, region).send(new DescribeDBInstancesCommand(input), options)).DBInstances ?? [];
}

async function fromGlobal(global: GlobalCluster, options: RdsOptions): Promise<RdsDatabase> {
  const { GlobalClusterIdentifier: id = '', GlobalClusterMembers: members = [], FailoverState, Endpoint } = global;
  const primary = members.find(({ IsWriter }) => IsWriter)?.DBClusterArn;
  // While the clusters change roles, the one that is listed as the primary may have stopped taking writes.
  if (!primary || FailoverState?.Status) {
    const what = primary ? 'to finish changing its primary cluster' : 'to have a primary cluster';
    throw new KeyturnError('database-unsettled', `Keyturn is waiting for the global database ${id} ${what}.`);
  }
  return { ...(await describeDatabase(resourceOf(primary), options)), global: { id, host: Endpoint } };
}

function fromInstance(instance: DBInstance): Omit<RdsDatabase, 'resource'> {
  const { DBInstanceIdentifier: id, DBClusterIdentifier: cluster, DBInstanceStatus: status = '', Endpoint } = instance;
  if (cluster) {
    throw new KeyturnError(
      'definition-invalid',
      `The instance ${id} belongs to the cluster ${cluster}. Declare the cluster.`,
    );
  }
  const own = partOf(instance, 'the instance');
  return {
    ...masterOf(instance, busyWithOf([own])),
    isStopped: own.class.kind === 'stopped',
    failure: failureOf([{ ...own, name: `the instance ${id}` }]),
    resourceId: instance.DbiResourceId ?? '',
    createdAt: instance.InstanceCreateTime?.getTime() ?? 0,
    isNew: isNew(instance.InstanceCreateTime),
    status,
    endpoint: status === 'creating' ? undefined : endpointOf(Endpoint?.Address, Endpoint?.Port),
    dbname: instance.DBName,
    canPause: false,
    hasQueuedChanges: hasQueuedChange(instance),
  };
}

function fromCluster(cluster: DBCluster, members: DBInstance[]): Omit<RdsDatabase, 'resource'> {
  const { Status: status = '', DBClusterMembers = [], ServerlessV2ScalingConfiguration: scaling } = cluster;
  const writerId = DBClusterMembers.find((member) => member.IsClusterWriter)?.DBInstanceIdentifier;
  if (writerId === undefined) refuseIfSecondary(cluster, members);
  const writer = members.find(
    (member) => member.DBInstanceIdentifier === writerId && member.DBInstanceStatus !== 'creating',
  );
  const own = { name: 'the cluster', status, class: classOf(status, cluster.ClusterCreateTime) };
  const instanceParts = (all: DBInstance[]) =>
    all.map((each) => partOf(each, `the instance ${each.DBInstanceIdentifier}`));
  // An instance that is being deleted has no part in what the cluster will be.
  const staying = members.filter(({ DBInstanceStatus }) => DBInstanceStatus !== 'deleting');
  return {
    ...masterOf(cluster, busyWithOf([own, ...instanceParts(staying)])),
    isStopped: own.class.kind === 'stopped',
    // Passwords are changed on the writer alone, so a broken reader holds nothing up.
    failure: failureOf([
      { ...own, name: `the cluster ${cluster.DBClusterIdentifier}` },
      ...instanceParts(writer ? [writer] : []),
    ]),
    resourceId: cluster.DbClusterResourceId ?? '',
    createdAt: cluster.ClusterCreateTime?.getTime() ?? 0,
    isNew: isNew(cluster.ClusterCreateTime) || isNew(writer?.InstanceCreateTime),
    status,
    endpoint: writer && endpointOf(cluster.Endpoint, cluster.Port),
    dbname: cluster.DatabaseName,
    canPause: scaling?.MinCapacity === 0 && writer?.DBInstanceClass === 'db.serverless',
    hasQueuedChanges: [cluster, ...members].some(hasQueuedChange),
  };
}

/** For a cluster with no writer. A new primary has none either, but it has no source, and no instance that is ready. */
function refuseIfSecondary(cluster: DBCluster, members: DBInstance[]): void {
  const { DBClusterIdentifier: id, GlobalClusterIdentifier: global, ReplicationSourceIdentifier: source } = cluster;
  if (!global || !(source || members.some(({ DBInstanceStatus }) => DBInstanceStatus === 'available'))) return;
  throw new KeyturnError(
    'database-read-only',
    `The cluster ${id} is a secondary of the global database ${global}, and has only readers. To follow the writer, ` +
      `declare rds: {globalCluster: ${global}}, or use DatabaseSource.fromGlobalCluster.`,
  );
}

function hasQueuedChange({ PendingModifiedValues: queued = {} }: DBCluster | DBInstance): boolean {
  return Object.entries(queued).some(([name, value]) => name !== 'MasterUserPassword' && value !== undefined);
}

function partOf({ DBInstanceStatus: status = '', InstanceCreateTime }: DBInstance, name: string): Part {
  return { name, status, class: classOf(status, InstanceCreateTime) };
}

/** An instance of a running cluster that is still `starting` is waited for too. */
function busyWithOf(parts: Part[]): string | undefined {
  const busy = parts.find((part) => part.class.kind === 'busy' || part.status === 'starting');
  return busy && `${busy.name}, which is ${busy.status}`;
}

function failureOf(parts: Part[]): KeyturnError | undefined {
  for (const { name, status, class: found } of parts) {
    if (found.kind === 'broken')
      return new KeyturnError(
        'database-failed',
        `RDS gives ${name} the status ${status}, which does not end by itself. ${found.remedy}.`,
      );
  }
  return undefined;
}

function masterOf(
  { Engine = '', MasterUsername = '', MasterUserSecret, PendingModifiedValues }: DBCluster | DBInstance,
  busyWith: string | undefined,
) {
  const { SecretArn: arn, SecretStatus: status = 'unknown' } = MasterUserSecret ?? {};
  const secretBusy =
    arn && status !== 'active' && status !== 'impaired' ? `the master's secret, which is ${status}` : undefined;
  const pending = PendingModifiedValues?.MasterUserPassword ? 'a new master password, which is pending' : undefined;
  return {
    engine: Engine,
    masterUsername: MasterUsername,
    masterSecret: arn ? { arn, status } : undefined,
    busyWith: busyWith ?? secretBusy ?? pending,
  };
}

function endpointOf(host: string | undefined, port: number | undefined) {
  return host && port ? { host, port } : undefined;
}
