/** Refuses `deliver: [{file}]` entries that cannot work, or that would overwrite something. */
import { dirname, resolve } from 'node:path';
import { clientCertificateOf } from '../../shared/schema/client-certificate.js';
import { ConfigError } from '../../shared/schema/config-file.js';
import type { Config } from '../../shared/schema/config.js';
import type { Definition } from '../../shared/schema/definition.js';
import { formatProblem } from '../../shared/schema/file-formats.js';
import { examine } from '../files/write-file.js';
import { consumersOf } from './consumers.js';
import { keyOf, type Documents } from './documents.js';

export function checkDeliveredFiles(
  config: Config,
  configFile: string,
  { definitions, documents }: { definitions: Map<string, Definition>; documents: Documents },
): void {
  const files = [...definitions.values()].flatMap(({ id, database: { engine } }) =>
    consumersOf(config, id).flatMap((consumer) => (consumer.kind === 'file' ? { ...consumer, engine } : [])),
  );
  if (files.length === 0) return;
  const real = (path: string) => realPathOf(resolve(dirname(configFile), path));
  const taken = new Map([[realPathOf(resolve(configFile)), 'this config']]);
  for (const id of config.store?.type === 'file' ? definitions.keys() : [])
    taken.set(real(documents.describe(keyOf(id))), `the store's document for ${id}`);
  for (const { template } of files) if (template) taken.set(real(template), 'a template');
  for (const { database } of definitions.values())
    for (const [part, path] of Object.entries(clientCertificateOf(database.tls)?.files ?? {}))
      taken.set(real(path), `tls.${part}`);

  for (const { credential, file, format, engine } of files) {
    const wrong = (problem: string) =>
      new ConfigError(`${configFile}: databases.${credential.replace('/', '.users.')}.deliver: ${problem}.`);
    const problem = formatProblem(format, engine);
    if (problem) throw wrong(`the format ${problem}`);
    for (const path of [file, `${file}.ca.pem`, `${file}.ca.jks`]) {
      const other = taken.get(real(path));
      if (other) throw wrong(`${path} is also ${other}. Give each delivery a file of its own`);
      taken.set(real(path), `delivered for ${credential}`);
    }
  }
}

/** A path that cannot be written is reported when it is delivered. Here that would block every command, a reset too. */
export function realPathOf(path: string): string {
  try {
    return examine(path).target;
  } catch {
    return path;
  }
}
