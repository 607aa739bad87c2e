/** The text of the files that `keyturn init` writes. */
import { parse } from 'yaml';
import { declaredUsers } from '../../shared/schema/config-declarations.js';
import { EXAMPLES, PLACEHOLDER } from '../../shared/schema/config-placeholders.js';
import { configSchema } from '../../shared/schema/config.js';
import { defineUser } from '../../shared/schema/define.js';
import { factsOf } from '../../shared/schema/engines/index.js';
import { describeIssues } from '../../shared/schema/fields.js';
import { UsageError } from '../exit.js';
import type { AwsStore, Setup } from './setup.js';

/** The commented config, and the keys in it that have a placeholder. Throws if Keyturn would refuse that config. */
export function configText(setup: Setup): { text: string; placeholders: string[] } {
  const { store, databaseKey } = setup;
  const placeholders: string[] = [];
  const fill: Fill = (path, value, example, about) => {
    if (value === undefined) placeholders.push(path);
    const mark = value === undefined ? `${PLACEHOLDER}: ` : '';
    return `${path.split('.').at(-1)}: ${yamlOf(value ?? example)} # ${mark}${about}`;
  };
  const body = [
    ...(store.kind === 'aws' ? awsLines(store, fill) : LOCAL_STORE),
    'databases:',
    ...indent([`${yamlOf(databaseKey)}:`, ...indent(databaseLines(setup, fill))]),
  ];
  const head = [
    placeholders.length > 0 && `# Replace each value that is marked "${PLACEHOLDER}" before you use this file.`,
    '# No password belongs here. Every key is described in docs/configuration.md, in the keyturn package.',
    '',
  ];
  const text = `${[...head, ...body].filter((line) => typeof line === 'string').join('\n')}\n`;
  check(text);
  // The config reader would take "${env:" in a name for a variable.
  return { text: text.replaceAll('${env:', () => '$${env:'), placeholders };
}

/** The config's path is context and not a word of the command, so no shell reads it and `-c config=FILE` overrides it. */
export function cdkJsonText(file: string): string {
  // --no keeps npx from downloading some other package of this name, if Keyturn is not installed.
  return `${JSON.stringify({ app: 'npx --no -- keyturn synth', context: { config: file } }, null, 2)}\n`;
}

/** Makes the line of a key, with the example as a marked placeholder if there is no value. */
type Fill = (path: string, value: Value | undefined, example: Value, about: string) => string;
type Value = string | string[];
/** A line that is not text is left out. */
type Line = string | false | undefined;

const LOCAL_STORE = [
  'store:',
  '  type: file # Not encrypted. For gpg, age or Kubernetes, see docs/stores.md.',
  '  path: .keyturn # It has the only copy of each password, so keep it between runs.',
  '',
];

function awsLines({ stackName = 'Keyturn', network }: AwsStore, fill: Fill): Line[] {
  const vpc = network && [
    fill('aws.vpc.id', network.vpc, EXAMPLES.vpc, 'the VPC from which the database is reached'),
    fill('aws.vpc.subnetIds', network.subnets, EXAMPLES.subnets, 'private subnets with a NAT gateway'),
    '# Without a NAT gateway, write true and list the route tables, as in routeTableIds: [rtb-0123456789abcdef0].',
    'createEndpoints: false',
  ];
  return ['aws:', ...indent([`stackName: ${yamlOf(stackName)}`, ...(vpc ? ['vpc:', ...indent(vpc)] : [])]), ''];
}

function databaseLines(setup: Setup, fill: Fill): Line[] {
  const { engine, host, port, dbname, authSource, store } = setup;
  const path = `databases.${setup.databaseKey}`;
  const group = "the database's group, which gets a rule for the worker";
  const network = store.kind === 'aws' ? store.network : undefined;
  const groups = network?.securityGroup === undefined ? undefined : [network.securityGroup];
  const admin =
    store.kind === 'aws'
      ? [`secret: ${yamlOf(store.adminSecret)} # in Secrets Manager, as JSON with "username" and "password"`]
      : [
          `username: ${yamlOf(setup.admin)}`,
          `passwordEnv: ${yamlOf(store.passwordEnv)} # the variable with its password`,
        ];
  return [
    `engine: ${engine}`,
    fill(`${path}.host`, host, EXAMPLES.host, 'the writer itself, not a proxy or a pooler'),
    `port: ${port ?? factsOf(engine).port}`,
    dbname === undefined ? factsOf(engine).isSql && '# dbname: orders' : `dbname: ${yamlOf(dbname)}`,
    authSource && `authSource: ${yamlOf(authSource)} # the database that holds the user`,
    ...tlsLines(setup.tls),
    network && fill(`${path}.securityGroupIds`, groups, EXAMPLES.securityGroups, group),
    'admin: # Keyturn logs in as the admin to create users and change their passwords.',
    ...indent(admin),
    'users:',
    ...indent([`${yamlOf(setup.userKey)}:`, ...indent(userLines(setup))]),
  ];
}

function tlsLines(tls: Setup['tls']): Line[] {
  if (tls === 'disable') return ['tls: disable # Nothing is encrypted. Remove this line once the server has TLS.'];
  const { ca, serverName } = tls;
  if (!ca && !serverName)
    return ['tls: verify-full # Trusts the RDS CAs and public ones. For your own CA, write { ca: ca.pem }'];
  return [
    'tls:',
    ...indent([
      ca && `ca: ${yamlOf(ca)} # A relative path starts at this file's folder.`,
      serverName && `serverName: ${yamlOf(serverName)}`,
    ]),
  ];
}

function userLines({ engine, username, isExisting, store }: Setup): Line[] {
  const noun = factsOf(engine).schemas?.noun;
  return [
    `username: ${yamlOf(username)}`,
    !isExisting && 'create: true # Creates the user if it is missing.',
    store.kind === 'aws' && store.userSecret && `secret: ${yamlOf(store.userSecret)} # has the password that works now`,
    'onUnknownPassword: fail # Never replace a password that Keyturn was not given.',
    'schedule: rate(30 days)',
    '# strategy: overlap # Keeps the old password working for two hours. See docs/engines.md.',
    noun && `# access: { orders: readwrite } # Rights in the ${noun} "orders". See docs/access.md.`,
  ];
}

function indent(lines: Line[]): Line[] {
  return lines.map((line) => line && `  ${line}`);
}

/** Quotes whatever some YAML reader could take for anything but text. */
function yamlOf(value: Value): string {
  if (typeof value !== 'string') return `[${value.map(yamlOf).join(', ')}]`;
  const isPlain = /^[A-Za-z_/][\w./-]*$/.test(value) && !/^(null|true|false|yes|no|on|off|y|n)$/i.test(value);
  return isPlain ? value : JSON.stringify(value);
}

/** Applies the rules that depend on the engine, such as the longest user name. */
function check(text: string): void {
  const { data, error } = configSchema.safeParse(parse(text, { schema: 'failsafe' }));
  if (error) throw new UsageError(`The config would be wrong, so nothing was written: ${describeIssues(error)}`);
  const users = Object.entries(data.databases).flatMap(([key, database]) => declaredUsers(key, database));
  // Some mistakes are only warnings, so that existing configs go on working. A new config must have none.
  const [problem] = users.flatMap((user) => defineUser(user).problems);
  if (problem)
    throw new UsageError(`The config would be wrong, so nothing was written: ${problem.key}: ${problem.message}`);
}
