import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { project } from '../support/cli.js';
import { blockUnder } from '../support/pages.js';
import { tofuIn } from '../support/recipes.js';
import { unique, usePostgres } from '../support/servers.js';
import { describeWith } from '../support/tools.js';

const PAGE = 'terraform';
const saying = (words) => expect.stringContaining(words);
const release = (value) => ['apply', '-auto-approve', `-var=release=${value}`];

describeWith('opentofu', 'OpenTofu', (bin) => {
  const server = usePostgres();

  /** A user with overlap, so that each rotation starts a grace period. A rotation fails late while `broken` exists. */
  async function applied(code, plugins) {
    const users = { app: { username: unique('app'), create: true, strategy: 'overlap' } };
    const app = project(server, { users, onEvent: '[ ! -e broken ]' });
    expect(await app.run('apply')).toMatchObject({ status: 0 });
    writeFileSync(app.path('main.tf'), code);
    const tofu = tofuIn(app.folder, { bin, plugins, env: app.env });
    await tofu(plugins ? 'get' : 'init');
    return { app, tofu };
  }

  async function expectOneRotationForEachChange({ app, tofu }) {
    const before = await app.current();
    await tofu(...release(42));
    const first = await app.current();
    expect(first.password).not.toBe(before.password);
    await tofu(...release(42));
    expect(await app.current()).toEqual(first);

    // This release comes inside the grace period, and fails after it has rotated.
    writeFileSync(app.path('broken'), '');
    expect(await tofu.attempt(...release('43; touch injected'))).toMatchObject({ status: 1 });
    const second = await app.current();
    expect(second.password).not.toBe(first.password);
    rmSync(app.path('broken'));
    await tofu(...release('43; touch injected'));
    expect(await app.current()).toEqual(second);
    expect({
      oldest: await server.db.accepts(before),
      previous: await server.db.accepts(first),
      current: await server.db.accepts(second),
    }).toEqual({ oldest: false, previous: true, current: true });

    await tofu(...release(42));
    const third = await app.current();
    expect(new Set([first, second, third].map(({ password }) => password)).size).toBe(3);
    expect(await server.db.accepts(third)).toBe(true);
  }

  it('rotates once for each change of the variable of main.tf, also in a grace period and after a failed apply', async () => {
    await expectOneRotationForEachChange(await applied(readFileSync('examples/terraform/main.tf')));
  });

  describeWith('terraform-providers', 'with the rotation module', (plugins) => {
    const rotating = (more = '') =>
      blockUnder(PAGE, 'Rotate when a value changes', 'hcl').replace(/}\n$/, `${more}\n}\n`);

    it('does the same', async () => {
      await expectOneRotationForEachChange(await applied(rotating(), plugins));
    });

    it('leaves a grace period alone with end_grace = false, and gives the shell no variable as text', async () => {
      const config = 'a "b" $(exit 1); c.yaml';
      const { app, tofu } = await applied(rotating(`end_grace = false\nconfig = ${JSON.stringify(config)}`), plugins);
      cpSync(app.path('keyturn.yaml'), app.path(config));
      const before = await app.current();
      await tofu(...release(42));
      const first = await app.current();
      expect(await tofu.attempt(...release(43))).toMatchObject({ status: 1, output: saying('grace period until') });
      expect(await app.current()).toEqual(first);
      expect(await server.db.accepts(before)).toBe(true);
    });

    it('hands the new credential on, and has no password in any output, the state or a saved plan', async () => {
      const { app, tofu } = await applied(blockUnder(PAGE, 'Read the credential', 'hcl'), plugins);
      writeFileSync(app.path('migrate'), '#!/bin/sh\nprintf %s "$DATABASE_URL" > seen\n', { mode: 0o755 });
      const logins = [await app.current()];
      for (const value of [42, 43]) {
        await tofu('plan', `-var=release=${value}`, '-out=saved');
        await tofu('show', '-json', 'saved');
        await tofu('apply', 'saved');
        logins.push(await app.current());
        expect(app.read('seen')).toBe(logins.at(-1).uri);
      }
      expect(await tofu('plan', '-var=release=43')).toContain('No changes');
      expect(statSync(app.path('.terraform/keyturn.pem')).mode & 0o777).toBe(0o600);

      await app.run('rotate orders/app --end-grace');
      logins.push(await app.current());
      await tofu('refresh', '-var=release=43');
      expect(await tofu('show')).toContain('data "external" "sealed"');
      const state = app.read('terraform.tfstate');
      // A fresh checkout has no key. With another release, the module does not read again before it destroys.
      rmSync(app.path('.terraform/keyturn.pem'));
      await tofu('destroy', '-auto-approve', '-var=release=44');

      const passwords = logins.map(({ password }) => password);
      expect(new Set(passwords).size).toBe(4);
      expect(passwords.filter((password) => [...tofu.printed, state].join().includes(password))).toEqual([]);
      expect(await app.works()).toBe(true);
    });
  });
});
