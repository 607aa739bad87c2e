/** What the tests of the manual's store recipes share. */
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { project } from './cli.js';
import { blockUnder } from './pages.js';

export const recipe = (heading) => parse(blockUnder('stores', heading, 'yaml')).store;

/** A project whose store is the recipe under that heading, with `bin` on its PATH. */
export function projectWith(server, heading, bin) {
  const app = project(server, { store: recipe(heading) });
  Object.assign(app.env, { HOME: app.folder, TMPDIR: app.folder, PATH: `${bin}:${process.env.PATH}` });
  return app;
}

/** Makes a keyring with the key `ops`, and returns the variable that names it. */
export function gpgKeyring(folder) {
  const variables = { GNUPGHOME: join(folder, 'gnupg') };
  mkdirSync(variables.GNUPGHOME, { mode: 0o700 });
  const options = { env: { ...process.env, ...variables }, stdio: 'ignore' };
  execFileSync('gpg', ['--batch', '--passphrase', '', '--quick-generate-key', 'ops', 'future-default'], options);
  onTestFinished(() => execFileSync('gpgconf', ['--kill', 'gpg-agent'], options));
  return variables;
}

export function filesHolding(text, folder) {
  return readdirSync(folder, { recursive: true }).filter(
    (name) => statSync(join(folder, name)).isFile() && readFileSync(join(folder, name)).includes(text),
  );
}

/** Rotates through the store. Then runs with `withoutAccess`, which must be an error and not an empty store. */
export async function expectRecipeWorks(app, { db }, withoutAccess) {
  for (const words of ['doctor', 'apply', 'rotate orders/app'])
    expect(await app.run(words), words).toMatchObject({ status: 0 });
  const login = await app.current();
  expect(filesHolding(login.password, app.folder)).toEqual([]);

  const refused = await app.run('apply', { env: { ...app.env, ...withoutAccess } });
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('(store-failed)') });
  expect(await db.accepts(login)).toBe(true);
}
