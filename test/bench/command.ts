/** The command with a file store and many credentials: against the release, on a silent server, and at two sizes. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { BIN } from '../support/cli.js';
import { countConnections, doorTo } from './fleet.js';

/** Has the process write down the most memory that it ever had, in KiB. */
const NOTE_MEMORY = `data:text/javascript,import { writeFileSync } from 'node:fs';
  process.on('exit', () => writeFileSync('memory', String(process.resourceUsage().maxRSS)));`;

/** `sizes` has the number of users for each database, and `ports` the port of any that is not the server's own. */
function configure({ postgres, admin }, bin, sizes, ports = {}) {
  const cwd = mkdtempSync(postgres.process.path('command-'));
  const databaseOf = (key, size) => ({
    ...{ engine: 'postgres', host: postgres.host, port: ports[key] ?? postgres.port, tls: { ca: 'ca.pem' } },
    admin: { username: admin.username, passwordEnv: 'ADMIN_PASSWORD' },
    users: Object.fromEntries(
      Array.from({ length: size }, (_, index) => [
        `u${index}`,
        { username: `${cwd.slice(-6)}_${key}${index}`, create: true },
      ]),
    ),
  });
  const databases = Object.fromEntries(Object.entries(sizes).map(([key, size]) => [key, databaseOf(key, size)]));
  writeFileSync(join(cwd, 'keyturn.yaml'), JSON.stringify({ store: { type: 'file' }, databases }));
  writeFileSync(join(cwd, 'ca.pem'), postgres.ca);

  return async (words, expected = 0) => {
    const stopCounting = await countConnections(postgres);
    const [startedAt, env] = [Date.now(), { ...process.env, ADMIN_PASSWORD: admin.password }];
    const child = spawn(process.execPath, ['--import', NOTE_MEMORY, bin, '--json', ...words.split(' ')], { cwd, env });
    const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    const [seconds, connections] = [(Date.now() - startedAt) / 1000, await stopCounting()];
    const changedAt = [...stdout.matchAll(/"verifiedAt":"(.*?)"/g)].map(([, at]) => Date.parse(at));
    if (status !== expected || changedAt.length !== (sizes.live ?? 0) + (expected === 0 ? (sizes.silent ?? 0) : 0))
      throw new Error(`${words} exited with ${status}, after ${changedAt.length} changes: ${stderr}`);
    const memory = Number(readFileSync(join(cwd, 'memory'), 'utf8')) / 1024;
    return { seconds, connections, memory, untilLastChange: (Math.max(...changedAt) - startedAt) / 1000 };
  };
}

export async function measureCommand(server, size, bin = BIN) {
  const run = configure(server, bin, { live: size });
  return { apply: await run('apply'), rotate: await run('rotate --all') };
}

/** `rotate --all`, where the silent server comes first in the config, and twelve users of a healthy one after it. */
export async function measureSilence(server, silent) {
  const door = await doorTo(server.postgres);
  try {
    const run = configure(server, BIN, { silent, live: 12 }, { silent: door.port });
    await run('apply');
    const healthy = await run('rotate --all');
    door.goSilent();
    return { ...(await run('rotate --all', 1)), healthySeconds: healthy.seconds };
  } finally {
    door.close();
  }
}
