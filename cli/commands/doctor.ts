import type { Finding } from '../../shared/schema/finding.js';
import { messageOf } from '../../shared/schema/errors.js';
import { EXIT, UsageError, worstOf } from '../exit.js';
import type { Context } from '../context.js';
import { coloured } from '../output.js';
import { diagnoseMemberships } from './memberships.js';

/**
 * The conditions that `doctor` takes from the stored state, because none of its checks would show them. Drift and
 * undelivered events are not listed, since they have checks of their own.
 */
const FROM_RECORD = ['failing', 'changing', 'overdue'];

export async function doctor(context: Context, names: string[]): Promise<number> {
  const selection = names.length > 0 ? names : 'all';
  const ids = await context.select(selection, { databases: true });
  const found = new Map<string, Finding[]>();
  const exit = await context.forEachAtOnce(ids, async (context, credential) => {
    const findings = await context.output.progress(() => `Examining ${credential}`, examine(context, credential));
    found.set(credential, findings);
    return findings.some(({ result }) => result === 'failed') ? EXIT.failed : EXIT.done;
  });
  const rows = ids.flatMap((credential) =>
    (found.get(credential) ?? []).map((finding) => ({ credential, ...finding })),
  );
  const memberships = await diagnoseMemberships(context, selection);
  rows.push(...memberships.rows);
  const cells = rows.map(({ credential, check, result, detail }) => [credential, check, coloured(result), detail]);
  context.output.table([['CREDENTIAL', 'CHECK', 'RESULT', 'DETAIL'], ...cells], rows);
  return worstOf([exit, memberships.exit]);
}

async function examine(context: Context, id: string): Promise<Finding[]> {
  try {
    const findings = await context.backend.diagnose(id);
    if (findings.some(({ result }) => result === 'failed')) return findings;
    const known = (await context.conditions(id)).filter(({ name }) => FROM_RECORD.includes(name));
    return [...findings, ...known.map(({ text }): Finding => ({ check: 'status', result: 'warning', detail: text }))];
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return [{ check: 'service', result: 'failed', detail: messageOf(error) }];
  }
}
