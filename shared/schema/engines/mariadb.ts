import type { EngineFacts } from './facts.js';
import { mysql } from './mysql.js';

export const mariadb: EngineFacts = {
  title: 'MariaDB',
  spellings: [],
  isSql: true,
  port: 3306,
  dbname: undefined,
  // Applications usually reach MariaDB through a MySQL driver, and its own client reads MySQL's variables.
  uriScheme: mysql.uriScheme,
  variables: mysql.variables,
  driverSchemes: /maria/,
  keyPrefixes: ['mariadb'],
  longestUsername: 80,
  schemas: mysql.schemas,
  otherRefusals: mysql.otherRefusals,
  supports: { overlap: true, memberships: true, clone: true, endingSessions: true },
};
