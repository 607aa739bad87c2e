import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { project } from '../support/cli.js';
import { blockUnder } from '../support/pages.js';
import { tofuIn } from '../support/recipes.js';
import { rolesOn } from '../support/roles.js';
import { addUser, usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';

const PAGE = 'terraform';
const [APPLY, DESTROY] = ['apply', 'destroy'].map((word) => [word, '-auto-approve']);
const saying = (words) => expect.stringContaining(words);

describeWith('opentofu', 'the memberships module', (bin) => {
  const server = usePostgres();

  /** The page's config and code, with the test's server and a store outside the checkout. */
  async function repository() {
    const [roles, user] = [rolesOn(server), await addUser(server)];
    const { store, memberships } = parse(blockUnder(PAGE, 'Memberships', 'yaml'));
    const home = project(server, { users: {}, store: { ...store, path: temporaryFolder() } });
    const declare = (...names) => {
      home.config.memberships = names.map((role) => ({ ...memberships[0], username: user.username, role }));
      home.save();
    };
    writeFileSync(home.path('main.tf'), blockUnder(PAGE, 'Memberships', 'hcl'));
    const tofu = tofuIn(home.folder, { bin, env: home.env });
    await tofu('init');
    return { roles, user, home, declare, tofu };
  }

  it('changes a config without taking a role away meanwhile, and takes all back from a fresh checkout', async () => {
    const { roles, user, home, declare, tofu } = await repository();
    const [kept, dropped, added, theirs] = [await roles.add(), await roles.add(), await roles.add(), await roles.add()];
    await roles.grant(theirs, user.username);
    const before = await roles.catalog();
    // The row gets another xmin if the role is revoked and granted again.
    const grantOf = (role) =>
      server.db.query(
        `SELECT xmin::text FROM pg_auth_members WHERE roleid = '${role}'::regrole AND member = '${user.username}'::regrole`,
      );
    declare(kept, dropped, theirs);
    await tofu(...APPLY);
    const grant = await grantOf(kept);
    expect(grant).toHaveLength(1);

    declare(kept, added, theirs);
    await tofu(...APPLY);
    expect(await roles.active(user, kept, dropped, added)).toEqual([kept, added]);
    expect(await grantOf(kept)).toEqual(grant);

    const checkout = temporaryFolder();
    for (const file of ['main.tf', 'keyturn.yaml', 'ca.pem', 'terraform.tfstate']) {
      cpSync(home.path(file), join(checkout, file));
      rmSync(home.path(file));
    }
    const elsewhere = tofuIn(checkout, { bin, env: home.env });
    await elsewhere('init');
    await elsewhere(...DESTROY, '-target=module.memberships');
    expect(await roles.catalog()).toEqual(before);
  });

  it('takes back what a failed apply added, and fails a destroy that cannot, so that it can be repeated', async () => {
    const { roles, user, home, declare, tofu } = await repository();
    const role = await roles.add();
    declare(role, 'misspelt');
    expect(await tofu.attempt(...APPLY)).toMatchObject({ status: 1, output: saying('role-missing') });

    await home.run('pause orders --for 1h');
    expect(await tofu.attempt(...DESTROY)).toMatchObject({ status: 1, output: saying('paused until') });
    expect(await roles.active(user, role)).toEqual([role]);
    await home.run('resume');
    await tofu(...DESTROY);
    expect(await roles.active(user, role)).toEqual([]);
  });

  it('refuses a config that another checkout would know by another name', async () => {
    const { home, tofu } = await repository();
    delete home.config.store.owner;
    home.save();
    expect(await tofu.attempt('plan')).toMatchObject({ status: 1, output: saying('Set store.owner') });
  });
});
