import type { EngineFacts } from './facts.js';

export const mysql: EngineFacts = {
  title: 'MySQL',
  spellings: ['aurora', 'aurora-mysql'],
  isSql: true,
  port: 3306,
  dbname: undefined,
  uriScheme: 'mysql',
  driverSchemes: /mysql/,
  keyPrefixes: ['mysql'],
  variables: { MYSQL_HOST: 'host', MYSQL_TCP_PORT: 'port', MYSQL_USER: 'username', MYSQL_PWD: 'password' },
  longestUsername: 32,
  schemas: {
    noun: 'database',
    system: /^(mysql|sys|information_schema|performance_schema|mysql_innodb_cluster_metadata|ndbinfo)$/i,
    isLegal: (name) => /^[^\0\u{10000}-\u{10ffff}]{1,64}(?<!\s)$/u.test(name),
    rule: '1 to 64 characters long, with no NUL or emoji, and no space at its end',
  },
  otherRefusals: "The server says the same if tls.cert is missing or does not meet the account's REQUIRE clause.",
  supports: { overlap: true, memberships: true, clone: true, endingSessions: true },
};
