/** Finds the programs that the sandbox and the tests run, and installs those that are missing. */
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const isRoot = process.getuid?.() === 0;

const IN_CHECKOUT = fileURLToPath(new URL('../../.tools', import.meta.url));

/**
 * The folder that programs are installed in. When root starts a database server, the server runs as `nobody`. That user
 * cannot read a checkout inside a private folder, so the programs then go in /var/cache/keyturn.
 */
const TOOLS =
  process.env.KEYTURN_TOOLS ?? (isRoot && !isPublic(dirname(IN_CHECKOUT)) ? '/var/cache/keyturn' : IN_CHECKOUT);

/** The conda-forge packages of each tool. The key is the name of the tool's folder under `.tools`. */
export const CONDA_TOOLS = {
  'postgres-13': ['postgresql=13'],
  'postgres-18': ['postgresql=18'],
  'mysql-8.0': ['mysql-server=8.0'],
  'mysql-8': ['mysql-server=8.4'],
  'mysql-9': ['mysql-server=9'],
  'mysql-client': ['mysql-client=8.4'],
  valkey: ['valkey-server'],
  redis: ['redis-server=6.2'],
  mongodb: ['mongodb=8.0'],
  kubernetes: ['kubernetes-server=1.34', 'etcd'],
  opentofu: ['opentofu'],
  'terraform-providers': ['terraform-provider-external', 'terraform-provider-aws'],
  pulumi: ['pulumi-core=3.125'],
  vault: ['vault'],
  'store-recipes': ['age', 'go-sops', 'kubernetes-client=1.34'],
  'node-24': ['nodejs=24'],
  python: [
    'python=3.12',
    'cfn-lint',
    'moto',
    'flask',
    'flask-cors',
    'pyyaml',
    'docker-py',
    'jsonpath-ng',
    'antlr4-python3-runtime',
    'graphql-core',
  ],
};
export type Tool = keyof typeof CONDA_TOOLS;

/**
 * A library that a tool needs, which goes in the tool's own `node_modules`. Pulumi's has 300 packages, which would slow
 * every `npm ci` down. Its version is that of the engine.
 */
const NPM_LIBRARIES: Partial<Record<Tool, string>> = { pulumi: '@pulumi/pulumi@3.125.0' };

/** The tools whose programs are not in `bin`. */
const PROGRAM_FOLDERS: Partial<Record<Tool, string>> = { 'terraform-providers': 'plugins' };

/** Returns the folder of a tool's programs, or undefined if the tool is missing or its installation did not finish. */
export function toolBin(tool: Tool): string | undefined {
  const folder = join(TOOLS, tool, PROGRAM_FOLDERS[tool] ?? 'bin');
  const records = ['conda-meta/history', ...(NPM_LIBRARIES[tool] ? ['node_modules/.package-lock.json'] : [])];
  return records.every((record) => existsSync(join(TOOLS, tool, record))) && existsSync(folder) ? folder : undefined;
}

export function installTool(tool: Tool): string | undefined {
  if (toolBin(tool) || !onPath('micromamba')) return toolBin(tool);
  console.error(`Installing ${CONDA_TOOLS[tool].join(' ')} from conda-forge into ${join(TOOLS, tool)} ...`);
  const flags = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge', '--prefix', join(TOOLS, tool)];
  if (!run('micromamba', 'create', ...flags, ...CONDA_TOOLS[tool])) return undefined;
  const library = NPM_LIBRARIES[tool];
  if (library)
    run('npm', 'install', '--prefix', join(TOOLS, tool), '--ignore-scripts', '--no-audit', '--no-fund', library);
  return toolBin(tool);
}

/**
 * Returns PostgreSQL's `bin` folder. If no PostgreSQL is installed, this installs one from conda-forge, or failing that
 * with the system's package manager.
 */
export function ensurePostgres(): string {
  const packages = { apt: ['postgresql'], dnf: ['postgresql-server', 'postgresql-contrib'], brew: ['postgresql@18'] };
  const bin =
    installedPostgres() ??
    installTool('postgres-18') ??
    (installSystemPackages(packages) ? installedPostgres() : undefined);
  if (bin) return bin;
  throw new Error(
    'PostgreSQL is missing: run "sudo apt-get install postgresql" or "brew install postgresql@18", or install micromamba.',
  );
}

/** Returns the folder that holds MariaDB's `bin` and `sbin`. MariaDB is installed with the system's package manager. */
export function findMariaDb(): string | undefined {
  const setup = onPath('mariadb-install-db');
  return setup && dirname(dirname(setup));
}

export function installMariaDb(): string | undefined {
  if (!findMariaDb())
    installSystemPackages({
      apt: ['mariadb-server-core', 'mariadb-client-core'],
      dnf: ['mariadb-server'],
      brew: ['mariadb'],
    });
  return findMariaDb();
}

/** The programs that the manual's recipes call. */
export function installRecipePrograms(): boolean {
  if (['gpg', 'jq', 'curl'].every((program) => onPath(program))) return true;
  const others = ['jq', 'curl'];
  return installSystemPackages({ apt: ['gnupg', ...others], dnf: ['gnupg2', ...others], brew: ['gnupg', ...others] });
}

/** Debian puts it in a folder that is only on root's PATH. */
export function findPgBouncer(): string | undefined {
  return onPath('pgbouncer') ?? ['/usr/sbin/pgbouncer'].find((path) => existsSync(path));
}

export function installPgBouncer(): string | undefined {
  if (!findPgBouncer()) installSystemPackages({ apt: ['pgbouncer'], dnf: ['pgbouncer'], brew: ['pgbouncer'] });
  return findPgBouncer();
}

/** Returns the class path of PostgreSQL's and MariaDB's JDBC drivers, if they and a JDK are installed. */
export function findJdbc(): string | undefined {
  const jars = ['postgresql', 'mariadb-java-client'].map((name) => `/usr/share/java/${name}.jar`);
  return onPath('javac') && jars.every((jar) => existsSync(jar)) ? jars.join(delimiter) : undefined;
}

/** Only Debian and its relatives have both drivers at those paths. */
export function installJdbc(): string | undefined {
  const apt = ['libpostgresql-jdbc-java', 'libmariadb-java', ...(onPath('javac') ? [] : ['default-jdk-headless'])];
  if (!findJdbc() && onPath('apt-get')) installSystemPackages({ apt, dnf: [], brew: [] });
  return findJdbc();
}

export function onPath(program: string): string | undefined {
  return pathFolders()
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

function installedPostgres(): string | undefined {
  const versioned = (parent: string, pattern: RegExp) =>
    (existsSync(parent) ? readdirSync(parent) : [])
      .filter((name) => pattern.test(name))
      .sort()
      .reverse()
      .map((name) => join(parent, name, 'bin'));
  const folders = [
    ...pathFolders(),
    ...versioned('/usr/lib/postgresql', /^\d\d$/),
    ...versioned('/usr', /^pgsql-\d\d$/),
    ...['/opt/homebrew/opt', '/usr/local/opt'].flatMap((parent) => versioned(parent, /^postgresql/)),
  ];
  return folders.find((bin) => {
    if (!existsSync(join(bin, 'initdb')) || !existsSync(join(bin, 'postgres')) || (isRoot && !isPublic(bin)))
      return false;
    return Number(/\d+/.exec(spawnSync(join(bin, 'postgres'), ['--version'], { encoding: 'utf8' }).stdout)?.[0]) >= 13;
  });
}

function installSystemPackages(packages: Record<'apt' | 'dnf' | 'brew', string[]>): boolean {
  const asRoot = isRoot ? [] : onPath('sudo') && ['sudo', ...(process.stdin.isTTY ? [] : ['-n'])];
  const apt = asRoot &&
    onPath('apt-get') && [
      [...asRoot, 'apt-get', 'update'],
      [...asRoot, 'apt-get', 'install', '-y', '--no-install-recommends', ...packages.apt],
    ];
  const dnf = asRoot && onPath('dnf') && [[...asRoot, 'dnf', 'install', '-y', ...packages.dnf]];
  const commands = apt || dnf || (onPath('brew') && [['brew', 'install', ...packages.brew]]);
  if (!commands) return false;
  console.error(
    `Installing with the system's package manager: ${commands.map((words) => words.join(' ')).join(' && ')}`,
  );
  return commands.every(([program = '', ...words]) => run(program, ...words));
}

/** Runs an installer, and sends its output to stderr, because a shell may be evaluating the sandbox's stdout. */
function run(program: string, ...words: string[]): boolean {
  return (
    spawnSync(program, words, { stdio: ['inherit', 2, 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } })
      .status === 0
  );
}

function pathFolders(): string[] {
  return (process.env.PATH ?? '').split(delimiter).filter(Boolean);
}

function isPublic(folder: string): boolean {
  return (statSync(folder).mode & 0o001) !== 0 && (dirname(folder) === folder || isPublic(dirname(folder)));
}
