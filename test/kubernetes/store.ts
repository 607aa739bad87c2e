import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { kubeconfig } from '../../sandbox/programs/kubernetes.js';
import { Namespace } from '../support/kubernetes.js';
import { expectRecipeWorks, projectWith } from '../support/store-recipes.js';
import { describeWith } from '../support/tools.js';

export function describeStore(cluster, server) {
  describeWith('store-recipes', "the manual's store for kubectl", (bin) => {
    it("rotates, and a dead runner's lock can be freed", async () => {
      const [shop, app] = [await Namespace.create(cluster), projectWith(server, 'kubectl', bin)];
      cluster.logins.set('store-admin', { username: 'ops', groups: ['system:masters'] });
      writeFileSync(app.path('ca.crt'), shop.plane.ca);
      for (const [name, token] of Object.entries({ admin: 'store-admin', nobody: shop.token })) {
        const config = JSON.parse(kubeconfig({ server: shop.plane.url, 'certificate-authority': 'ca.crt' }, { token }));
        config.contexts[0].context.namespace = shop.name;
        writeFileSync(app.path(name), JSON.stringify(config));
      }
      app.env.KUBECONFIG = app.path('admin');
      await expectRecipeWorks(app, server, { KUBECONFIG: app.path('nobody') });
      expect((await shop.secret('keyturn.orders.app')).document).toContain('orders/app');

      const lock = { metadata: { name: 'keyturn.orders.app' }, data: { holder: '{"ID":"dead"}' } };
      await shop.plane.call('POST', `/api/v1/namespaces/${shop.name}/configmaps`, lock);
      expect(await app.run('rotate orders/app')).toMatchObject({ status: 1 });
      expect(await app.run('unlock orders/app')).toMatchObject({ status: 0 });
      expect((await shop.plane.call('GET', `/api/v1/namespaces/${shop.name}/configmaps`)).items).toEqual([]);
    });
  });
}
