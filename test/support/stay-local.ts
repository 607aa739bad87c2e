// Keeps every SDK and CDK process of the tests away from a contributor's real account and from the metadata service.
import { sdkEnvironment } from '../../sandbox/account.js';

for (const name of Object.keys(process.env)) if (/^(AWS_(?!SDK_JS)|PG|CDK_)/.test(name)) delete process.env[name];
Object.assign(process.env, sdkEnvironment('http://127.0.0.1:9'), {
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_DISABLE_VERSION_CHECK: 'true',
});
