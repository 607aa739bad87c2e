/** Everything that needs a real Kubernetes. The suites are in files of their own, and share this one control plane. */
import { useControlPlane } from '../support/kubernetes.js';
import { usePostgres } from '../support/servers.js';
import { describeWith } from '../support/tools.js';
import { describeCommand } from './command.js';
import { describeLogins } from './logins.js';
import { describeRollouts } from './rollouts.js';
import { describeSecrets } from './secrets.js';
import { describeStack } from './stack.js';
import { describeStore } from './store.js';

describeWith('kubernetes', 'Kubernetes', (bin) => {
  const [cluster, server] = [useControlPlane(bin), usePostgres()];
  describeCommand(cluster, server);
  describeStack(cluster, server);
  describeSecrets(cluster);
  describeRollouts(cluster);
  describeLogins(cluster);
  describeStore(cluster, server);
});
