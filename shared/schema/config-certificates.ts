/** Reads the certificate files that a config names. */
import { resolve } from 'node:path';
import type { Problem } from './config-problems.js';
import type { Config, DatabaseConfig } from './config.js';
import { messageOf } from './errors.js';
import { certificates, MAX_CA_BYTES, TOO_MANY_CERTIFICATES } from './fields.js';
import { readAtMost } from './read-at-most.js';

/** Replaces each `tls.ca` path in the config with the text of that file. Returns the problems with those files. */
export function loadCertificates(config: Config, folder: string): Problem[] {
  const servers = (['databases', 'secrets', 'proxmox', 'kubernetes'] as const).flatMap((section) =>
    Object.entries<Pick<DatabaseConfig, 'tls'>>(config[section] ?? {}).map(([key, { tls }]) => ({
      tls,
      path: [section, key, 'tls', 'ca'],
    })),
  );
  return servers.flatMap(({ tls, path }) => {
    if (typeof tls !== 'object' || tls.ca === undefined) return [];
    try {
      const bytes = readAtMost(resolve(folder, tls.ca), MAX_CA_BYTES);
      if (!bytes) return [{ path, message: `${tls.ca} ${TOO_MANY_CERTIFICATES}` }];
      const checked = certificates.safeParse(bytes.toString());
      if (!checked.success) return [{ path, message: `${tls.ca} ${checked.error.issues[0]?.message}` }];
      tls.ca = checked.data;
      return [];
    } catch (error) {
      return [{ path, message: `cannot be read (${messageOf(error)}); paths start at the config file's folder` }];
    }
  });
}
