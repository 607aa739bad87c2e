// Keeps every SDK and CDK process of the tests away from a contributor's real account and from the metadata service.
import tls from 'node:tls';
import { sdkEnvironment } from '../../sandbox/account.js';

for (const name of Object.keys(process.env)) if (/^(AWS_(?!SDK_JS)|PG|CDK_)/.test(name)) delete process.env[name];
// No test needs the machine's own CAs, and parsing them adds a tenth of a second to each process that a test starts.
delete process.env.NODE_EXTRA_CA_CERTS;
// Every server has this curve. Offered more, they ask for a second hello, and MySQL picks one that is many times as slow.
// The built bundles run in processes of their own, and negotiate as they do in production.
tls.DEFAULT_ECDH_CURVE = 'prime256v1';
Object.assign(process.env, sdkEnvironment('http://127.0.0.1:9'), {
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_DISABLE_VERSION_CHECK: 'true',
});
