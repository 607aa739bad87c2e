/** Runs the manual's recipes with the real programs, offline. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { BIN } from './cli.js';
import { temporaryFolder } from './temporary-folder.js';

/** A PATH on which `keyturn` is the built command, with `more` after its arguments. */
export function pathWithKeyturn(more = '') {
  const folder = temporaryFolder();
  const script = `#!/bin/sh\nexec "${process.execPath}" "${BIN}" "$@" ${more}\n`;
  writeFileSync(join(folder, 'keyturn'), script, { mode: 0o755 });
  return folder + delimiter + process.env.PATH;
}

/** Runs a program to its end. `output` is all that it printed. */
export async function runProgram(program, words, options) {
  const child = spawn(program, words, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { status, output: stdout + stderr };
}

/**
 * OpenTofu in `folder`, with the example modules. Calling the result expects success and returns the output, and
 * `attempt` returns the status too. `printed` has the output of every run. With `plugins`, run `get` in place of `init`.
 */
export function tofuIn(folder, { bin, plugins, env }) {
  cpSync('examples/terraform/modules', join(folder, 'modules'), { recursive: true });
  const home = temporaryFolder();
  const settings = join(home, 'tofurc');
  writeFileSync(settings, installationOf(plugins, home));
  const own = { HOME: home, TF_CLI_CONFIG_FILE: settings, TF_CLI_ARGS: '-no-color', CHECKPOINT_DISABLE: '1' };
  const options = { cwd: folder, env: { ...process.env, PATH: pathWithKeyturn(), ...own, ...env } };

  const printed = [];
  async function attempt(...words) {
    const run = await runProgram(join(bin, 'tofu'), words, options);
    printed.push(run.output);
    return run;
  }
  async function tofu(...words) {
    const { status, output } = await attempt(...words);
    expect(status, output).toBe(0);
    return output;
  }
  return Object.assign(tofu, { attempt, printed });
}

/**
 * Settings with which OpenTofu downloads no provider, and runs those in `plugins` where they are. An installed provider
 * would be checksummed by every command, and AWS's has over a gigabyte.
 */
function installationOf(plugins, emptyFolder) {
  const overrides = (plugins ? readdirSync(plugins, { recursive: true }) : []).flatMap((path) => {
    const [, name] = /terraform-provider-([a-z]+)_v/.exec(path) ?? [];
    return name ? `"hashicorp/${name}" = "${dirname(join(plugins, path))}"` : [];
  });
  return `provider_installation {
    dev_overrides {
      ${overrides.join('\n')}
    }
    filesystem_mirror { path = "${emptyFolder}" }
  }`;
}
