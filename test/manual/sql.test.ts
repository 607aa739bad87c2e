import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { MySql } from '../../sandbox/programs/mysql.js';
import { usePostgres } from '../support/servers.js';
import { describeWith } from '../support/tools.js';
import { blocksIn, LANGUAGES } from './markdown.js';

/** A comment that names an engine starts a part for that engine. Without one, MySQL is told by its own syntax. */
const PARTS = blocksIn(LANGUAGES.sql).flatMap(({ where, value }) =>
  value.split(/^(?=-- (?:PostgreSQL|MySQL|MariaDB))/m).map((text) => ({
    where,
    sql: text.replaceAll('<password>', "'password'"),
    isMySql: /^-- (MySQL|MariaDB)|\bIDENTIFIED BY\b|\bON \S+\.\*/.test(text),
  })),
);

describeWith('postgres-18', 'PostgreSQL', (bin) => {
  const server = usePostgres({ bin });

  /** Runs the statements and rolls them back. The roles, databases and schemas that they assume are made first. */
  async function run(sql, setUp = '') {
    try {
      await server.db.query(`BEGIN; ${setUp} ${sql}\n; ROLLBACK`);
    } catch (error) {
      const [, kind, name] = /^(role|database|schema) (".*") does not exist/.exec(error.message) ?? [];
      if (!kind) throw error;
      if (kind !== 'database') return run(sql, `${setUp} CREATE ${kind} ${name};`);
      await server.db.query(`CREATE DATABASE ${name}`);
      return run(sql, setUp);
    }
  }

  for (const { where, sql } of PARTS.filter(({ isMySql }) => !isMySql)) it(`runs ${where}`, () => run(sql));

  it('finds a statement that parses and cannot run', async () => {
    await expect(run('GRANT SELECT ON DATABASE shop TO keyturn')).rejects.toThrow('invalid privilege type');
  });
});

describeWith('mysql-8', 'MySQL', (bin) => {
  let db;
  beforeAll(async () => void (db = await MySql.start('mysql', dirname(bin))));
  afterAll(() => db?.remove());

  /** MySQL cannot roll a grant back, so each block starts with a new `keyturn` user, unless it creates that itself. */
  async function run(sql) {
    await db.query('DROP USER IF EXISTS keyturn');
    if (!/^CREATE USER \W?keyturn/m.test(sql)) await db.query('CREATE USER keyturn');
    await db.query(sql);
  }

  for (const { where, sql } of PARTS.filter(({ isMySql }) => isMySql)) it(`runs ${where}`, () => run(sql));

  it('finds a wrong statement after a right one', async () => {
    const sql = 'GRANT PROCESS ON *.* TO keyturn; GRANT PROCESS ON mysql.* TO keyturn;';
    await expect(run(sql)).rejects.toThrow('Incorrect usage');
  });
});
