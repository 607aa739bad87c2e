/** A folder with a `state:` config, in which shell lines can call `keyturn`. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { BIN } from '../support/cli.js';
import { temporaryFolder } from '../support/temporary-folder.js';

export const PLAIN = { get: '[ ! -e stored ] || cat stored', put: 'cat > draft && mv draft stored' };

export function workspace(state = PLAIN, { bin = '' } = {}) {
  const folder = temporaryFolder();
  const path = (name) => join(folder, name);
  const write = (name, content) => writeFileSync(path(name), content, { mode: 0o700 });
  mkdirSync(path('bin'));
  write('bin/keyturn', `#!/bin/sh\nexec "${process.execPath}" "${BIN}" "$@"\n`);
  const PATH = [path('bin'), bin, process.env.PATH].filter(Boolean).join(':');
  const env = { PATH, HOME: folder, TMPDIR: folder, CHECKPOINT_DISABLE: '1', TF_CLI_ARGS: '-no-color' };
  const configure = (commands) => write('keyturn.yaml', stringify({ state: commands }));
  configure(state);

  /** Runs the lines in a process group of their own, and stops at the first that fails. The promise has the `pid`. */
  function sh(lines, input = '') {
    const child = spawn('/bin/sh', ['-ec', lines], { cwd: folder, env, detached: true });
    child.stdin.on('error', () => undefined).end(input);
    const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    return Object.assign(
      ended.then(([stdout, stderr, [status]]) => ({ status, stdout, stderr })),
      { pid: child.pid },
    );
  }

  const has = (name) => existsSync(path(name));
  const read = (name) => readFileSync(path(name), 'utf8');
  return {
    folder,
    env,
    path,
    write,
    read,
    has,
    configure,
    sh,
    until: (name) => expect.poll(() => has(name)).toBe(true),
  };
}
