/** The keys and tokens of providers' APIs, each a document of the store. */
import * as z from 'zod';
import type { SecretStore } from '../../shared/core/index.js';
import type { Config } from '../../shared/schema/config.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { UsageError } from '../exit.js';
import type { Documents } from './documents.js';
import { parseVersioned } from './versioned.js';

const FORMAT = 1;
const documentSchema = z.object({ format: z.literal(FORMAT), key: z.string() });

/** A key's name has no dot and every credential's document has one, so the two cannot collide. */
const documentOf = (name: string) => `key-${name}`;

/** The documents of the keys that the config names. */
export function keyDocumentsOf({ databases, proxmox = {}, kubernetes = {} }: Config): string[] {
  const tokens = [...Object.values(proxmox), ...Object.values(kubernetes)].map(({ tokenSecret }) => tokenSecret);
  const names = [...Object.values(databases).map(({ stackit }) => stackit?.keySecret), ...tokens];
  return [...new Set(names)].flatMap((name) => (name === undefined ? [] : documentOf(name)));
}

export function keysIn(documents: Documents): Pick<SecretStore, 'read'> {
  return {
    async read(name) {
      const remedy = `Run: keyturn import-key ${name} < FILE`;
      const text = await documents.get(documentOf(name));
      if (text === undefined) throw new KeyturnError('admin-secret-invalid', `The store has no key ${name}. ${remedy}`);
      const place = documents.describe(documentOf(name));
      return { id: name, text: parseVersioned(text, documentSchema, { format: FORMAT, place, remedy }).key };
    },
  };
}

/** Stores a key that the config names, if it has the right form. */
export async function storeKey(documents: Documents, config: Config, name: string, key: string): Promise<void> {
  const isStackit = Object.values(config.databases).some(({ stackit }) => stackit?.keySecret === name);
  const isIn = (clusters: Record<string, { tokenSecret?: string }> = {}) =>
    Object.values(clusters).some(({ tokenSecret }) => tokenSecret === name);
  if (!isStackit && !isIn(config.proxmox) && !isIn(config.kubernetes))
    throw new UsageError(`The config has no keySecret or tokenSecret called ${name}.`);
  if (isStackit) (await import('../../shared/targets/stackit/key.js')).parseKey(key, name);
  else if (isIn(config.proxmox)) (await import('../../shared/targets/proxmox/api.js')).parseToken(key, name);
  else (await import('../../shared/consumers/kubernetes/token.js')).parseToken(key, `The Kubernetes token ${name}`);

  await documents.exclusively(documentOf(name), async (writer) => {
    await documents.get(documentOf(name));
    await writer.put(`${JSON.stringify({ format: FORMAT, key })}\n`);
  });
}
