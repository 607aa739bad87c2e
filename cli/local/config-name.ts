/**
 * The name by which a store knows a config file.
 *
 * One file may serve several environments through `${env:NAME}`. A run for staging must not look like a move of
 * production's credential, so the name ends with the variables that choose a server, a user or a role:
 * `../keyturn.yaml with {"STAGE":"prod"}`.
 */
import { dirname, relative, resolve } from 'node:path';
import type { StoreConfig } from '../../shared/schema/config-store.js';

type Variables = Readonly<Record<string, string>>;

/** It starts with `store.owner`, or else with a relative path, which is usually the same in every checkout. */
export function configNameOf(
  { type, path = '.keyturn', owner }: StoreConfig,
  file: string,
  variables: Variables = {},
): string {
  const base = owner ?? relative(type === 'file' ? resolve(dirname(file), path) : resolve(file, '../..'), file);
  return Object.keys(variables).length > 0 ? `${base} with ${JSON.stringify(variables)}` : base;
}

/** A variable that only one of the names has makes no difference, since a line that uses it may have been added or removed. */
export function isSameConfig(one: string, other: string): boolean {
  const [a, b] = [partsOf(one), partsOf(other)];
  const agrees = ([name, value]: [string, string]) => !Object.hasOwn(b.variables, name) || b.variables[name] === value;
  return a.base === b.base && Object.entries(a.variables).every(agrees);
}

export function partsOf(name: string): { base: string; variables: Variables } {
  const [, base = name, json = '{}'] = /^(.*?) with (\{"\w+":".*"\})$/s.exec(name) ?? [];
  try {
    return { base, variables: JSON.parse(json) as Variables };
  } catch {
    return { base: name, variables: {} };
  }
}
