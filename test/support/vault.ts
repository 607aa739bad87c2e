/** Vault in development mode, with its storage in memory. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { freePort } from '../../sandbox/programs/server-process.js';

export async function startDevVault(program, home) {
  const [address, token] = [`127.0.0.1:${await freePort()}`, randomUUID()];
  const env = { CHECKPOINT_DISABLE: '1', HOME: home, VAULT_DEV_ROOT_TOKEN_ID: token };
  const words = ['server', '-dev', '-dev-no-store-token', `-dev-listen-address=${address}`];
  const child = spawn(program, words, { env, stdio: 'ignore' });

  async function call(method, path, body) {
    const init = { method, headers: { 'x-vault-token': token }, body: body && JSON.stringify(body) };
    const response = await fetch(`http://${address}/v1/${path}`, init);
    const text = await response.text();
    if (!response.ok) throw new Error(`Vault answered ${path} with ${response.status}: ${text}`);
    return text && JSON.parse(text).data;
  }

  // The key-value engine is the last thing that a development server sets up.
  for (let attempt = 0; ; attempt++) {
    const error = await call('GET', 'secret/config').then(
      () => undefined,
      (cause) => cause,
    );
    if (!error) break;
    if (attempt > 600) throw child.kill() && error;
    await setTimeout(100);
  }
  const variables = { VAULT_ADDR: `http://${address}`, VAULT_TOKEN: token, CHECKPOINT_DISABLE: '1' };
  return { call, variables, stop: () => child.kill() && once(child, 'exit') };
}
