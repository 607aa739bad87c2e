import { randomUUID } from 'node:crypto';
import type { Snapshot } from '../../shared/core/index.js';
import { factsOf, needsNoAdmin } from '../../shared/schema/engines/index.js';
import { MASTER_KEY } from '../../shared/schema/names.js';
import { confirm } from '../confirm.js';
import type { Context } from '../context.js';
import { EXIT, UsageError, worstOf } from '../exit.js';
import { ask, type Asked } from './request.js';

interface ResetOptions {
  readonly all?: boolean;
  readonly yes?: boolean;
  readonly terminateSessions?: boolean;
  readonly reason?: string;
}

export async function reset(
  context: Context,
  names: string[],
  { all = false, yes, terminateSessions, reason }: ResetOptions,
): Promise<number> {
  if (all === names.length > 0) throw new UsageError('Name the credentials or the databases to reset, or give --all.');
  const ids = await selectForReset(context, all ? 'all' : names);
  if (ids.length === 0) throw new UsageError('There is no credential here that Keyturn can reset.');
  const isWide = all || names.some((name) => !name.includes('/'));
  if (isWide && !yes && process.stdin.isTTY) {
    context.output.warn(
      `This ends every present password of:\n  ${ids.join('\n  ')}\nWhatever uses one is locked out until it has the new one.`,
    );
    if (!(await confirm('Reset them?'))) throw new Error('Nothing was reset.');
  }
  const attribution = await context.attribution(reason);
  /** For each reset that was sent and is not finished, what waits for its end. */
  const waiting = new Map<string, (context: Context) => Promise<number>>();
  const sent = new Set<string>();
  const exit = await context.forEachAtOnce(ids, async (context, id) => {
    const request = {
      kind: 'request',
      action: 'reset',
      requestId: randomUUID(),
      terminateSessions,
      ...attribution,
    } as const;
    const asked = await ask(context, id, request, { waits: false });
    sent.add(id);
    const isSlow = context.backend.kind === 'local' && asked.failures.some(({ code }) => code === 'database-unsettled');
    const conclude = async (context: Context) =>
      concludeReset(context, id, isSlow ? await ask(context, id, request) : asked, terminateSessions);
    if (!asked.isWaiting && !isSlow) return conclude(context);
    waiting.set(id, conclude);
    return EXIT.done;
  });
  // Waiting for a service, and delivering events, come after all the requests, so that neither holds up another reset.
  const waited = await context.forEachAtOnce(
    ids.filter((id) => waiting.has(id)),
    async (own, id) => (await waiting.get(id)?.(own)) ?? EXIT.done,
  );
  const deliver = async (id: string) => context.report(id, { failures: await context.deliver(id, { waits: false }) });
  return worstOf([
    exit,
    waited,
    await context.forEach(
      ids.filter((id) => sent.has(id)),
      deliver,
    ),
  ]);
}

/** Waits for the reset's outcome, and says which sessions are left. */
async function concludeReset(context: Context, id: string, asked: Asked, terminateSessions = false): Promise<number> {
  const { openSessions, notVisited = [] } = asked;
  const status = await asked.outcome(context);
  const count =
    openSessions === undefined
      ? 'its open sessions could not be counted'
      : `${openSessions} session${openSessions === 1 ? ' is' : 's are'} still open`;
  const missed = notVisited.length > 0 ? ` Not visited: ${notVisited.map(({ server }) => server).join(', ')}.` : '';
  if (status === EXIT.done) {
    const entry = await context.backend.entry(id);
    const canEnd = entry.definition && factsOf(entry.definition.database.engine).supports.endingSessions;
    const hint = openSessions && !terminateSessions && canEnd ? '; --terminate-sessions ends them' : '';
    context.output.say(`${id}: ${whatHasEnded(entry)}; ${count}${hint}.${missed}`);
  }
  // With --terminate-sessions, the failure `sessions-remain` has given the reasons.
  for (const { server, reason } of terminateSessions ? [] : notVisited)
    context.output.warn(`warning: ${id}: ${server}: ${reason}`);
  return status;
}

function whatHasEnded({ state, definition }: Snapshot): string {
  if (state.cleanup.nodesInDoubt)
    return 'the password is replaced, but an older one may work on some node until "keyturn check" passes';
  const { database } = definition ?? {};
  const mayMissNodes = database && factsOf(database.engine).hasSeparateNodes && !needsNoAdmin(database);
  const where = mayMissNodes ? ' on each node that is up (if one is down, run "keyturn check" when it is back)' : '';
  return `every older password has stopped working${where}`;
}

/** A master that is only followed is left out unless it is named. The others come last, since they are the users' admins. */
async function selectForReset(context: Context, names: string[] | 'all'): Promise<string[]> {
  const selected = await context.select(names, { databases: true });
  const [users, masters]: [string[], string[]] = [[], []];
  for (const id of selected) {
    const isNamed = names !== 'all' && names.includes(id);
    if (isNamed || !id.endsWith(`/${MASTER_KEY}`)) users.push(id);
    else if ((await context.backend.entry(id)).definition?.master?.mode !== 'follow') masters.push(id);
    else context.output.warn(`warning: ${id}: left out, since it is only followed. Reset it where it is managed.`);
  }
  return [...users, ...masters];
}
