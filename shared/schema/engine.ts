export type Engine = 'postgres' | 'mysql' | 'mariadb';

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

/** The engines that have a target. */
export const SUPPORTED_ENGINES = ['postgres'] as const;
export type SupportedEngine = (typeof SUPPORTED_ENGINES)[number];

export const ENGINE_DEFAULTS: Record<SupportedEngine, { port: number; dbname: string }> = {
  postgres: { port: 5432, dbname: 'postgres' },
};

/** The engine behind one of its RDS or common spellings, or why there is none. */
export function findEngine(spelling: string): { engine: SupportedEngine } | { problem: string } {
  const known = SPELLINGS.get(spelling.trim().toLowerCase());
  const engine = SUPPORTED_ENGINES.find((supported) => supported === known);
  if (engine) return { engine };
  const cause = known
    ? `"${spelling}" is ${known}, which this release cannot rotate`
    : `"${spelling}" is not an engine`;
  return { problem: `${cause}; use ${SUPPORTED_ENGINES.join(', ')}` };
}
