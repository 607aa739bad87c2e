import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { vi } from 'vitest';
import { freePort } from '../../sandbox/programs/server-process.js';

export async function startMoto(bin) {
  const port = await freePort();
  const child = spawn(join(bin, 'python'), ['-m', 'moto.server', '-H', '127.0.0.1', '-p', String(port)], {
    stdio: 'ignore',
  });
  const endpoint = `http://127.0.0.1:${port}`;
  await vi.waitFor(() => fetch(`${endpoint}/moto-api/data.json`), { timeout: 120_000, interval: 200 });
  return {
    clientConfig: { endpoint, region: 'us-east-1', credentials: { accessKeyId: 'moto', secretAccessKey: 'moto' } },
    async stop() {
      child.kill();
      await once(child, 'exit');
    },
  };
}
