/** The service's errors name remedies for a stack and its config. This puts those of `wait`'s own caller in their place. */
import { KeyturnError, type FailureCode } from '../../shared/schema/errors.js';

const RIGHTS =
  'You need rds:DescribeDBClusters (for a cluster), rds:DescribeDBInstances and secretsmanager:GetSecretValue; ' +
  "kms:Decrypt if the secret's key is your own; and secretsmanager:DescribeSecret with --secret.";

const REMEDIES: Partial<Record<FailureCode, [services: RegExp, callers: string][]>> = {
  'access-denied': [[/Check the resource's own policy.*/s, RIGHTS]],
  'aws-unavailable': [[/If this lasts, check that the worker.*/s, 'Check your AWS credentials and your network.']],
  throttled: [[/ Spread rotations out.*/s, '']],
  'definition-invalid': [[/Declare the cluster\.$/, 'Name that with --rds-cluster.']],
  'database-read-only': [[/To follow the writer, .*/s, 'Name the primary cluster, and its --region.']],
  'database-unreachable': [[/(?<=\)\.) [^()]*$/, '']],
  'login-denied': [
    [/Correct dbname\./, 'Name another database with --dbname.'],
    [/from the worker/, 'from here'],
  ],
  'tls-failed': [
    [/tls\.ca\b/g, '--ca-file'],
    [/ If the host is an alias.*/s, ''],
    [/set tls: disable/, 'add --no-login'],
  ],
};

export function inCallersWords({ code, message }: KeyturnError): KeyturnError {
  const remedies = REMEDIES[code] ?? [];
  return new KeyturnError(
    code,
    remedies.reduce((text, [services, callers]) => text.replace(services, callers), message),
  );
}
