/** Reads the certificate files that a config names. */
import { resolve } from 'node:path';
import { CLIENT_CERTIFICATE } from './client-certificate.js';
import { readClientCertificate } from './config-client-certificate.js';
import type { Problem } from './config-problems.js';
import type { Config, DatabaseConfig } from './config.js';
import { messageOf } from './errors.js';
import { certificates, MAX_CA_BYTES, NO_KEY_IN_STACK, TOO_MANY_CERTIFICATES } from './fields.js';
import { readAtMost } from './read-at-most.js';

type TlsFiles = Extract<DatabaseConfig['tls'], object>;

/**
 * Replaces each `tls.ca` path in the config with the text of that file, and each `tls.cert` and `tls.key` with a
 * `ClientCertificate`. Returns the problems with those files.
 */
export function loadCertificates(config: Config, folder: string): Problem[] {
  const servers = (['databases', 'secrets', 'proxmox', 'kubernetes'] as const).flatMap((section) =>
    Object.entries<Pick<DatabaseConfig, 'tls'>>(config[section] ?? {}).map(([key, { tls }]) => ({
      tls,
      path: [section, key, 'tls'],
    })),
  );
  return servers.flatMap(({ tls, path }) => {
    if (typeof tls !== 'object') return [];
    const problems = [loadCa(tls, folder), loadClientCertificate(tls, folder, config.store !== undefined)];
    return problems.flatMap((found) => (found ? { path: [...path, found.part], message: found.problem } : []));
  });
}

function loadCa(tls: TlsFiles, folder: string) {
  if (tls.ca === undefined) return undefined;
  const wrong = (problem: string) => ({ part: 'ca', problem });
  try {
    const bytes = readAtMost(resolve(folder, tls.ca), MAX_CA_BYTES);
    if (!bytes) return wrong(`${tls.ca} ${TOO_MANY_CERTIFICATES}`);
    const checked = certificates.safeParse(bytes.toString());
    if (!checked.success) return wrong(`${tls.ca} ${checked.error.issues[0]?.message}`);
    tls.ca = checked.data;
    return undefined;
  } catch (error) {
    return wrong(`cannot be read (${messageOf(error)}); paths start at the config file's folder`);
  }
}

function loadClientCertificate(tls: TlsFiles, folder: string, hasStore: boolean) {
  if ((tls.cert ?? tls.key) === undefined) return undefined;
  if (!hasStore) return { part: tls.key === undefined ? 'cert' : 'key', problem: `needs store; ${NO_KEY_IN_STACK}` };
  const certificate = readClientCertificate(tls, folder);
  if ('problem' in certificate) return certificate;
  // A definition copies these settings, and must not change when the files move.
  delete tls.cert;
  delete tls.key;
  Object.assign(tls, { [CLIENT_CERTIFICATE]: certificate });
  return undefined;
}
