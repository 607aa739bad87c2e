/** The schema of `keyturn.yaml`. Each `describe` text becomes a description in the published JSON Schema. */
import * as z from 'zod';
import { accessSchema } from './access.js';
import { checkAccess } from './config-access.js';
import {
  arnOf,
  checkEvery,
  checkTiming,
  consumers,
  duration,
  idOf,
  key,
  kmsKeyArn,
  matching,
  maxAge,
  password,
  scheduleOf,
  timing,
  tls,
  trust,
} from './config-fields.js';
import { deliverySchema } from './config-deliver.js';
import { checkKubernetes, clusterSchema } from './config-kubernetes.js';
import { checkMemberships, membershipSchema } from './config-memberships.js';
import { attachedSecretSchema } from './config-secrets.js';
import { checkStoreOrStack, stateSchema, storeSchema } from './config-store.js';
import { factsOf, findEngine, isConnectedTo, needsNoAdmin } from './engines/index.js';
import { refuseDatabase } from './engines/rules.js';
import { engineSettings } from './engines/settings.js';
import * as field from './fields.js';
import { MASTER_KEY } from './names.js';
import { shellCommand } from './shell-command.js';
import { STACKIT_ENGINE } from './stackit.js';
import { optionNeedingAdmin, secretsManagerScheduleMistake, stackitMistake, takeOverMistake } from './user-rules.js';

const aws = z.strictObject({
  stackName: matching(/^[A-Za-z][A-Za-z0-9-]{0,127}$/, 'letters, digits and "-", starting with a letter').optional(),
  vpc: z
    .strictObject({
      id: idOf('vpc'),
      subnetIds: z.array(idOf('subnet')).min(1, { error: 'needs at least one private or isolated subnet' }),
      routeTableIds: z.array(idOf('rtb')).optional().describe("The subnets' route tables, for createEndpoints."),
      createEndpoints: field.createEndpoints
        .optional()
        .describe('For subnets without a NAT gateway: all that are needed, or those listed.'),
    })
    .superRefine(({ createEndpoints, routeTableIds = [], subnetIds }, context) => {
      const addsDynamoDb = Array.isArray(createEndpoints) ? createEndpoints.includes('dynamodb') : createEndpoints;
      if (addsDynamoDb && routeTableIds.length === 0) {
        context.addIssue({
          code: 'custom',
          path: ['createEndpoints'],
          message: "needs the subnets' routeTableIds, for DynamoDB",
        });
      }
      if (routeTableIds.length > subnetIds.length) {
        context.addIssue({
          code: 'custom',
          path: ['routeTableIds'],
          message: 'lists more route tables than there are subnets',
        });
      }
    })
    .optional(),
  securityGroupIds: z.array(idOf('sg')).min(1).max(5).optional().describe("The worker's. Default: a new one."),
  kmsKeyArn: kmsKeyArn.optional().describe('Encrypts new secrets and the ledger.'),
  eventBusArn: arnOf('events', 'event-bus/', 'an event bus').optional(),
  alarmTopicArn: arnOf('sns', '', 'an SNS topic').optional(),
  permissionsBoundaryArn: arnOf('iam', 'policy/', 'an IAM policy').optional(),
  secretsManagerRotation: field.flag
    .optional()
    .describe("Adds the function that Secrets Manager calls, for other apps' attached secrets."),
  archiveEvents: field.flag.optional().describe('Keeps every event and request in a log group, for ever.'),
  secretNamePrefixes: z
    .array(field.secretNamePrefix)
    .optional()
    .describe('Grants access to existing secrets by prefix.'),
});

const replicaRegion = z.union(
  [field.region, z.strictObject({ region: field.region, kmsKeyArn: kmsKeyArn.optional() })],
  {
    error: 'must be a Region such as us-west-2, or {region: NAME, kmsKeyArn: ARN}',
  },
);

const user = z
  .strictObject({
    username: field.sqlName.optional().describe('Default: the key.'),
    stackitUserId: field.stackitUserId.optional().describe("With stackit: the user's number there."),
    create: field.flag.optional().describe('Create the user if it is missing. Default: false.'),
    access: accessSchema.optional().describe("The user's level in each schema. On MySQL, a schema is a database."),
    secret: field.secretId.optional().describe('Name or full ARN. Default: a new secret.'),
    kmsKeyArn: kmsKeyArn.optional().describe('The key of that secret, if it is not aws.kmsKeyArn.'),
    secretName: field.secretName.optional().describe('For the new secret. Default: CloudFormation makes one up.'),
    replicaRegions: z.array(replicaRegion).optional().describe('Where Secrets Manager keeps copies of the new secret.'),
    consumers: consumers.optional().describe("What the secret names. Default: the database's consumers."),
    secretKeys: field.secretKeys
      .optional()
      .describe('Where the secret keeps the login. Default: username and password.'),
    onUnknownPassword: field.onUnknownPassword
      .optional()
      .describe('For a user that exists and has no stored credential. Default: replace, with a warning.'),
    deliver: z.array(deliverySchema).optional().describe('Where each new password goes, and what is restarted.'),
    strategy: field.strategy.optional().describe('Default: in-place.'),
    retireAfter: duration.optional().describe('With overlap: how long the old credential works. Default: 2h.'),
    retireWhenUnused: field.flag
      .optional()
      .describe('With overlap: also wait until no session uses the old credential.'),
    ...timing,
    scheduler: field
      .word(['eventbridge', 'secrets-manager'])
      .optional()
      .describe('Who keeps the schedule. Default: eventbridge.'),
    takeOver: field.flag.optional().describe('With secrets-manager: replace the function that rotates the secret now.'),
    maxAge,
    checkEvery,
    onDrift: field.onDrift.optional().describe('Default: repair with create, else report.'),
    password,
    rotateWhenChanged: z
      .record(z.string(), z.string().meta({ type: ['string', 'number', 'boolean'] }))
      .optional()
      .describe('A deploy in which any value differs rotates once.'),
  })
  .superRefine(checkTiming)
  .superRefine((value, context) => {
    const schedule = scheduleOf(value);
    for (const mistake of [secretsManagerScheduleMistake({ ...value, schedule }), takeOverMistake(value)])
      if (mistake) context.addIssue({ code: 'custom', path: [mistake.key], message: mistake.config });
    const message = 'is for a secret that Keyturn creates, and secret names another; remove one of the two';
    for (const name of ['secretName', 'replicaRegions'] as const)
      if (value[name] && value.secret) context.addIssue({ code: 'custom', path: [name], message });
  });

const master = z
  .strictObject({
    mode: field
      .word(['follow', 'manage', 'ignore'])
      .optional()
      .describe('Default: follow, which verifies and announces, and never changes it.'),
    secret: field.secretId.optional().describe("Unless RDS manages it. Default: the admin's."),
    kmsKeyArn: kmsKeyArn.optional().describe("The key of the master's secret, if it is a customer key."),
    ...timing,
    maxAge,
    checkEvery,
  })
  .superRefine((value, context) => {
    checkTiming(value, context);
    if (value.schedule !== undefined && value.mode !== 'manage') {
      context.addIssue({ code: 'custom', path: ['schedule'], message: 'needs mode: manage' });
    }
  });

const storedKey = (what: string) =>
  field.secretId.describe(`Name or full ARN of the secret with ${what}. With store: a name for "keyturn import-key".`);

const stackit = z.strictObject({
  projectId: field.stackitId,
  region: field.stackitId.describe('Such as eu01.'),
  instanceId: field.stackitId,
  keySecret: storedKey("the service account's key file"),
  kmsKeyArn: kmsKeyArn.optional().describe('The key of that secret, if it is not aws.kmsKeyArn.'),
  apiUrl: field.apiUrl.optional().describe("Default: STACKIT's own."),
});

const proxmox = z.strictObject({
  url: field.httpsUrl.describe('As in https://pve.example.com:8006.'),
  tokenSecret: storedKey('the API token, USER@REALM!TOKENID=SECRET'),
  kmsKeyArn: kmsKeyArn.optional().describe('The key of that secret, if it is not aws.kmsKeyArn.'),
  tls: trust.optional(),
  allowAdminGroups: z
    .array(field.proxmoxGroup)
    .optional()
    .describe("Groups with an admin's rights that may be joined."),
});

const userKey = key.refine((name) => name !== MASTER_KEY, { error: 'is reserved; use another key, and username' });

function missingHost(spelling: string): string | undefined {
  const found = findEngine(spelling);
  if ('problem' in found || factsOf(found.engine).isSql)
    return 'is required, or else rds: {cluster: ID} or rds: {instance: ID}';
  return isConnectedTo(found.engine) ? 'is required' : undefined;
}

const database = z
  .strictObject({
    engine: z.string().superRefine((spelling, context) => {
      const found = findEngine(spelling);
      if ('problem' in found) context.addIssue(found.problem);
    }),
    host: field.host.optional().describe('The writer. Or give rds.'),
    rds: z
      .strictObject({
        cluster: field.rdsId.optional(),
        instance: field.rdsId.optional(),
        globalCluster: field.rdsId.optional(),
      })
      .optional()
      .describe('One of the three. RDS is asked for the writer and the master at run time.'),
    master: master.optional(),
    port: field.port.optional(),
    dbname: field.sqlName.optional(),
    consumers: consumers.optional().describe('What the secrets name, where consumers use a reader or a proxy.'),
    replicas: field.replicas.optional().describe('With overlap, a new login must work on each before it is current.'),
    tls: tls.optional(),
    securityGroupIds: z.array(idOf('sg')).optional().describe('Each gets an ingress rule for the worker.'),
    admin: z
      .strictObject({
        secret: field.secretId.optional().describe('Name or full ARN of a secret with username and password.'),
        username: field.sqlName.optional().describe('With store, in place of secret.'),
        passwordEnv: matching(/^[A-Za-z_]\w*$/, 'the name of an environment variable')
          .optional()
          .describe('With store: the variable that has the password.'),
        kmsKeyArn: kmsKeyArn.optional().describe('The key of that secret, if it is not aws.kmsKeyArn.'),
      })
      .refine(({ secret, username, passwordEnv }) => (secret ? !username && !passwordEnv : username && passwordEnv), {
        error: 'needs either secret, or username and passwordEnv',
      })
      .optional()
      .describe('Without one a user changes its own password, and cannot be created or reset.'),
    stackit: stackit.optional().describe('In place of admin: a Postgres Flex instance, whose API resets the users.'),
    allowAdminRoles: z.array(field.sqlName).optional().describe("Roles with an admin's rights that may be joined."),
    ...engineSettings.shape,
    users: z.record(userKey, user.nullable()).optional(),
  })
  .superRefine(({ engine, host, rds, stackit, admin, master, port, securityGroupIds = [] }, context) => {
    const wrong = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
    const found = findEngine(engine);
    if (stackit && (admin ?? rds))
      wrong('stackit', `takes the place of ${admin ? 'admin' : 'rds'}; remove one of the two`);
    if (stackit && 'engine' in found && found.engine !== STACKIT_ENGINE)
      wrong('stackit', `needs engine: ${STACKIT_ENGINE}`);
    if (stackit && port && !host) wrong('port', 'needs host; STACKIT is asked for both or for neither');
    const problem = host || rds || stackit ? undefined : missingHost(engine);
    if (problem) wrong('host', problem);
    if (host && rds) wrong('rds', 'finds the host by itself; remove one of the two');
    if (rds && Object.values(rds).filter(Boolean).length !== 1)
      wrong('rds', 'needs either cluster or instance, or else globalCluster');
    if (master && !rds) wrong('master', 'needs rds');
    if (rds && securityGroupIds.length > 0 && !port)
      wrong('securityGroupIds', 'needs port, since RDS is asked too late for a firewall rule');
  })
  .superRefine(checkAccess)
  .superRefine(({ admin, rds, stackit, master, users = {}, ...rest }, context) => {
    const found = findEngine(rest.engine);
    const needsNone = 'engine' in found && needsNoAdmin({ ...rest, ...found });
    const hasAdmin = needsNone || (admin ?? stackit ?? (rds && master?.mode !== 'ignore'));
    for (const [name, declared] of Object.entries(users)) {
      const wrong = (key: string, message: string) =>
        context.addIssue({ code: 'custom', path: ['users', name, key], message });
      const mistake = stackitMistake(declared ?? {}, { stackit });
      if (mistake) wrong(mistake.key, mistake.config);
      const option = optionNeedingAdmin(declared ?? {});
      if (option && !hasAdmin) wrong(option, 'needs admin on the database');
    }
  });

/**
 * The default for `databases`. It is recognised by identity, because only a file with `proxmox`, `secrets` or `state`
 * may leave the key out.
 */
const NO_DATABASES = Object.freeze({});

export function declaresNothing(config: { databases: object; proxmox?: object; secrets?: object }): boolean {
  return config.databases === NO_DATABASES && !config.proxmox && !config.secrets;
}

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    aws: aws.optional(),
    databases: z.record(key, database).default(() => NO_DATABASES),
    secrets: z
      .record(userKey, attachedSecretSchema)
      .optional()
      .describe('Existing secrets, rotated as their values describe.'),
    proxmox: z.record(key, proxmox).optional().describe('Proxmox VE clusters, for memberships.'),
    kubernetes: z.record(key, clusterSchema).optional().describe('Kubernetes clusters, for deliver.'),
    memberships: z.array(membershipSchema).nullable().optional().describe('Each puts one user in one role or group.'),
    store: storeSchema.optional().describe('Makes this a file for the keyturn command alone, with no AWS.'),
    onEvent: shellCommand.optional().describe('With store: a shell command that gets each event on stdin.'),
    state: stateSchema.optional().describe('For "keyturn state": the shell commands that keep a Terraform state.'),
  })
  .superRefine((config, context) => {
    if (declaresNothing(config) && !config.state)
      context.addIssue({ code: 'custom', path: ['databases'], message: 'is required' });
  })
  .superRefine(({ databases, store }, context) => {
    for (const [name, declared] of Object.entries(databases)) {
      const found = findEngine(declared.engine);
      const refusal = 'engine' in found && refuseDatabase(found.engine, { ...declared, isDeployed: !store });
      if (refusal) context.addIssue({ code: 'custom', path: ['databases', name, refusal[0]], message: refusal[1] });
    }
  })
  .superRefine(checkMemberships)
  .superRefine(checkKubernetes)
  .superRefine(checkStoreOrStack);

export type Config = z.output<typeof configSchema>;
export type DatabaseConfig = z.output<typeof database>;
export type UserConfig = z.output<typeof user>;
