/** Decides what the first config says, from the answers, the URI and the defaults. */
import { dirname, isAbsolute, relative } from 'node:path';
import { factsOf, findEngine, type Engine } from '../../shared/schema/engines/index.js';
import { MASTER_KEY } from '../../shared/schema/names.js';
import { UsageError } from '../exit.js';
import { flagProblem, isUsableKey, type Answers } from './answers.js';
import { readConnectionUri, type ConnectionUri } from './connection-uri.js';

/** A value that is undefined here becomes a placeholder in the config, if the config needs it. */
export interface Setup {
  readonly file: string;
  readonly engine: Engine;
  readonly databaseKey: string;
  readonly host: string | undefined;
  readonly port: number | undefined;
  readonly dbname: string | undefined;
  readonly authSource: string | undefined;
  /** `ca` is a path from the config's folder. */
  readonly tls: 'disable' | { readonly ca: string | undefined; readonly serverName: string | undefined };
  readonly admin: string;
  readonly userKey: string;
  readonly username: string;
  readonly isExisting: boolean;
  readonly store: LocalStore | AwsStore;
  readonly warnings: string[];
}

interface LocalStore {
  readonly kind: 'local';
  readonly passwordEnv: string;
}

export interface AwsStore {
  readonly kind: 'aws';
  readonly stackName: string | undefined;
  readonly adminSecret: string;
  /** Only an existing user has one. */
  readonly userSecret: string | undefined;
  /** Undefined if the worker runs outside any VPC. */
  readonly network: { vpc?: string; subnets?: string[]; securityGroup?: string } | undefined;
}

export function setupOf(answers: Answers, file: string): Setup {
  const uri = answers.uri === undefined ? undefined : readConnectionUri(answers.uri);
  const engine = engineOf(answers, uri);
  const { admin = 'keyturn', user: username = uri?.username ?? 'app' } = answers;
  if (admin === username)
    throw new UsageError('The admin and the user to rotate have the same name. Give another --user or --admin.');
  const dbname = uri?.dbname;
  // A Valkey database is only a number, which would make a poor key.
  const databaseKey = answers.name ?? (dbname && isUsableKey(dbname) && !/^\d+$/.test(dbname) ? dbname : 'db');
  const userKey = isUsableKey(username) && username !== MASTER_KEY ? username : 'app';
  const isExisting = answers.existing === true || answers.secret !== undefined;
  const tls = tlsOf(answers, uri, file);
  if (!answers.local && answers.adminPasswordEnv !== undefined)
    throw new UsageError('--admin-password-env needs --local. A stack reads the admin from --admin-secret.');
  const store = answers.local
    ? ({ kind: 'local', passwordEnv: answers.adminPasswordEnv ?? 'KEYTURN_ADMIN_PASSWORD' } as const)
    : awsStoreOf(answers, `keyturn/${databaseKey}`, isExisting ? userKey : undefined);

  const warnings = [
    tls === 'disable' && 'TLS is off, so anyone on the network can read what Keyturn sends to this database.',
    tls !== 'disable' &&
      uri?.tls === 'unverified' &&
      "Keyturn always verifies the server's certificate and name, which is stricter than the URI asks for.",
    uri?.hasClientCertificate &&
      (answers.local
        ? "The URI's client certificate is left out. Name it in tls.cert and tls.key; see docs/client-certificates.md."
        : "A stack cannot present a client certificate, so the URI's is left out. With --local, Keyturn can."),
    uri?.username !== undefined &&
      ![username, admin].includes(uri.username) &&
      "The URI's user is left out, because another is to be rotated. To make it the admin, name it in --admin.",
  ].filter((warning) => typeof warning === 'string');
  const { host, port, authSource } = uri ?? {};
  return {
    ...{ file, engine, databaseKey, host, port, dbname, authSource, tls },
    ...{ admin, userKey, username, isExisting, store, warnings },
  };
}

function engineOf(answers: Answers, uri: ConnectionUri | undefined): Engine {
  const found = findEngine(answers.engine ?? uri?.engine ?? 'postgres');
  if ('problem' in found) throw new UsageError(found.problem);
  // MySQL and MariaDB share a scheme, so --engine may choose between them.
  if (uri && factsOf(uri.engine).uriScheme !== factsOf(found.engine).uriScheme)
    throw new UsageError(`--engine says ${found.engine}, but the URI is one of ${factsOf(uri.engine).title}.`);
  return found.engine;
}

/** A flag wins over the URI. TLS is off only if one of the two says so. */
function tlsOf({ tls, caFile, serverName }: Answers, uri: ConnectionUri | undefined, file: string): Setup['tls'] {
  const hasTrust = (caFile ?? serverName) !== undefined;
  if (tls === 'disable' && hasTrust) throw new UsageError('--tls disable cannot go with --ca-file or --server-name.');
  if (tls === 'disable' || (tls === undefined && !hasTrust && uri?.tls === 'off')) return 'disable';
  const path = caFile ?? uri?.caFile;
  const problem = path !== undefined && flagProblem('caFile', path);
  if (problem) throw new UsageError(`The URI's CA file ${problem}. Correct it, or give --ca-file.`);
  return { ca: path === undefined || isAbsolute(path) ? path : relative(dirname(file), path), serverName };
}

function awsStoreOf(answers: Answers, prefix: string, existingUserKey: string | undefined): AwsStore {
  const { vpc, subnets, securityGroup, stackName, adminSecret = `${prefix}/admin` } = answers;
  if (vpc === false && (subnets ?? securityGroup) !== undefined)
    throw new UsageError('--no-vpc cannot go with --subnets or --security-group.');
  const userSecret = existingUserKey && (answers.secret ?? `${prefix}/users/${existingUserKey}`);
  if (userSecret === adminSecret) throw new UsageError('The admin and the user need a secret each.');
  const network = vpc === false ? undefined : { vpc, subnets: subnets?.split(/, ?/), securityGroup };
  return { kind: 'aws', stackName, adminSecret, userSecret, network };
}
