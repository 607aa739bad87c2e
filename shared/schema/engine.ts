export const ENGINES = ['postgres', 'mysql', 'mariadb'] as const;
export type Engine = (typeof ENGINES)[number];

const SPELLINGS = new Map<string, Engine>([
  ['postgres', 'postgres'],
  ['postgresql', 'postgres'],
  ['pg', 'postgres'],
  ['pgsql', 'postgres'],
  ['aurora-postgresql', 'postgres'],
  ['aurora-postgres', 'postgres'],
  ['mysql', 'mysql'],
  ['aurora', 'mysql'],
  ['aurora-mysql', 'mysql'],
  ['mariadb', 'mariadb'],
]);

/** A MySQL login needs no database. */
export const ENGINE_DEFAULTS: Record<Engine, { port: number; dbname?: string }> = {
  postgres: { port: 5432, dbname: 'postgres' },
  mysql: { port: 3306 },
  mariadb: { port: 3306 },
};

/** The engine behind one of its RDS or common spellings, or why there is none. */
export function findEngine(spelling: string): { engine: Engine } | { problem: string } {
  const engine = SPELLINGS.get(spelling.trim().toLowerCase());
  return engine ? { engine } : { problem: `"${spelling}" is not an engine; use ${ENGINES.join(', ')}` };
}

/** RDS Proxy knows one user name and one password per secret, and so cannot serve two at once. */
export function isRdsProxy(host: string | undefined): boolean {
  return /\.proxy-\w+\.[\w.-]*amazonaws\.com(\.cn)?\.?$/i.test(host ?? '');
}
