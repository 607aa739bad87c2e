/** A function that uses `keyturn/client`. */
import pg from 'pg';
import { createPgPool, CredentialCache } from 'keyturn/client';

const cache = new CredentialCache({ secretId: process.env.DATABASE_SECRET ?? '' });
const pool = createPgPool(pg, cache, { max: 2 });
pool.on('error', (error) => console.warn('An idle connection was lost', error));

export async function handler(): Promise<unknown> {
  return (await pool.query('SELECT current_user, now()')).rows[0];
}
