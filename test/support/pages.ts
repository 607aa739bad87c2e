/** Takes code from the manual's pages, and runs it as a reader would. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { BIN } from './cli.js';
import { temporaryFolder } from './temporary-folder.js';

/** Returns a function that finds the page's one code block with these words in it. */
export function codeOf(page) {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/^```\w+\n(.*?)^```/gms)].map(([, code]) => code);
  return (words) => {
    const found = blocks.filter((code) => code.includes(words));
    if (found.length !== 1) throw new Error(`${page} has ${found.length} code blocks with "${words}".`);
    return found[0];
  };
}

/** The first code block in that language under the heading. */
export function blockUnder(page, heading, language) {
  const text = readFileSync(`docs/${page}.md`, 'utf8');
  const start = text.indexOf(`# ${heading}\n`);
  const block = start === -1 ? undefined : new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 's').exec(text.slice(start));
  if (!block) throw new Error(`docs/${page}.md has no ${language} block under "${heading}".`);
  return block[1];
}

/** A folder in which Keyturn and these packages are installed. `sh` runs a script there, and throws if it fails. */
export function readerFolder(packages = []) {
  const folder = temporaryFolder();
  const path = (name) => join(folder, name);
  mkdirSync(path('node_modules/.bin'), { recursive: true });
  symlinkSync(resolve('.'), path('node_modules/keyturn'));
  symlinkSync(BIN, path('node_modules/.bin/keyturn'));
  for (const name of packages) symlinkSync(resolve('node_modules', name), path(`node_modules/${name}`));

  async function sh(script, { input = '', env = {}, bins = [] } = {}) {
    const PATH = [...bins, dirname(process.execPath), process.env.PATH].join(':');
    const offline = { npm_config_offline: 'true', npm_config_update_notifier: 'false' };
    const child = spawn('bash', ['-ec', script], { cwd: folder, env: { ...process.env, ...offline, ...env, PATH } });
    child.stdin.on('error', () => undefined).end(input);
    const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    if (status !== 0) throw new Error(`${script}\nexited with ${status}:\n${stdout}${stderr}`);
    return stdout;
  }
  return { folder, path, sh, read: (name) => readFileSync(path(name), 'utf8') };
}
