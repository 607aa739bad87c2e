/** The sections `store` and `state`, which say where the keyturn command keeps credentials, and Terraform's state. */
import * as z from 'zod';
import { DURATION_PATTERN } from './duration.js';
import { word } from './fields.js';
import { awsCronProblem } from './schedule.js';
import { shellCommand } from './shell-command.js';

const shell = (what: string) => shellCommand.optional().describe(what);
const timeout = z
  .string()
  .regex(DURATION_PATTERN, { error: 'must be a duration such as 90s' })
  .optional()
  .describe('For each of those. Default: 30s.');

export const storeSchema = z
  .strictObject({
    type: word(['file', 'exec']),
    path: z.string().min(1).optional().describe('For file: the folder. Default: .keyturn.'),
    owner: z
      .string()
      .min(1)
      .optional()
      .describe("Tells this file's credentials and memberships from others' in a shared store. Default: its path."),
    get: shell('For exec: prints the document named $KEYTURN_KEY, or nothing if there is none.'),
    put: shell('For exec: stores the document on stdin.'),
    lock: shell('For exec: returns once this machine has the document to itself.'),
    unlock: shell('For exec.'),
    validate: shell('For exec: reads a new secret value on stdin, and vetoes it by failing.'),
    timeout,
  })
  .superRefine(({ type, ...rest }, context) => {
    const wrong = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
    for (const key of Object.keys(rest))
      if (key !== 'owner' && (key === 'path') !== (type === 'file')) wrong(key, `has no meaning for the type ${type}`);
    if (type === 'exec') checkCommands(rest, context);
  });

export const stateSchema = z
  .strictObject({
    get: shell('Prints the state, or nothing if there is none. $KEYTURN_KEY is the value of --name.'),
    put: shell('Stores the state on stdin.'),
    lock: shell('Takes the lock, or fails if someone else has it.'),
    unlock: shell('Frees the lock.'),
    validate: shell('Reads a new state on stdin, and vetoes it by failing.'),
    timeout,
  })
  .superRefine(checkCommands);

function checkCommands(
  commands: Partial<Record<'get' | 'put' | 'lock' | 'unlock', string>>,
  context: z.RefinementCtx,
): void {
  const wrong = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
  for (const key of ['get', 'put'] as const) if (!commands[key]) wrong(key, 'is required');
  if (!commands.lock !== !commands.unlock) wrong(commands.lock ? 'lock' : 'unlock', 'needs both lock and unlock');
}

export type StateConfig = z.output<typeof stateSchema>;
export type StoreConfig = z.output<typeof storeSchema>;

interface UserKeys {
  secret?: unknown;
  secretName?: unknown;
  replicaRegions?: unknown;
  schedule?: string;
  scheduler?: string;
  deliver?: object[];
}

interface ConfigKeys {
  store?: unknown;
  aws?: unknown;
  onEvent?: unknown;
  secrets?: unknown;
  proxmox?: Record<string, { tokenSecret: string }>;
  kubernetes?: Record<string, { tokenSecret?: string }>;
  databases: Record<
    string,
    {
      rds?: unknown;
      stackit?: { keySecret: string };
      admin?: { passwordEnv?: unknown };
      master?: { schedule?: string };
      users?: Record<string, UserKeys | null>;
    }
  >;
}

/**
 * A config with `store` is run by the command, and one without is deployed as a stack. This refuses the keys that
 * belong to the other kind, because ignoring them would not do what the author expects. It also refuses a stack's
 * schedule that AWS would refuse.
 */
export function checkStoreOrStack(
  { store, aws, secrets, onEvent, databases, proxmox = {}, kubernetes = {} }: ConfigKeys,
  context: z.RefinementCtx,
): void {
  const refuse = (value: unknown, path: (string | number)[], message: string) =>
    value !== undefined && context.addIssue({ code: 'custom', path, message });
  const onlyDeployed = 'belongs to a deployed stack, and this file has store; remove one of the two';
  if (store) refuse(secrets, ['secrets'], onlyDeployed);
  if (store) refuse(aws, ['aws'], onlyDeployed);
  else refuse(onEvent, ['onEvent'], 'needs store; a deployed stack publishes to its event bus');
  const checkKeyName = (name: string | undefined, path: string[]) => {
    if (store && !/^[a-z0-9][a-z0-9-]{0,62}$/.test(name ?? 'none'))
      refuse(name, path, 'names a key in the store here; use small letters, digits and "-"');
  };
  for (const [key, { tokenSecret }] of Object.entries(proxmox))
    checkKeyName(tokenSecret, ['proxmox', key, 'tokenSecret']);
  for (const [key, { tokenSecret }] of Object.entries(kubernetes))
    checkKeyName(tokenSecret, ['kubernetes', key, 'tokenSecret']);

  const checkAwsSchedule = (schedule: string | undefined, path: string[]) => {
    const problem = schedule && awsCronProblem(schedule);
    if (problem) refuse(schedule, [...path, 'schedule'], problem);
  };

  for (const [key, { rds, stackit, admin, master, users = {} }] of Object.entries(databases)) {
    if (!store) {
      refuse(
        admin?.passwordEnv,
        ['databases', key, 'admin', 'passwordEnv'],
        'needs store; a deployed stack takes admin.secret',
      );
      checkAwsSchedule(master?.schedule, ['databases', key, 'master']);
      for (const [name, user] of Object.entries(users)) {
        const path = ['databases', key, 'users', name];
        checkAwsSchedule(user?.schedule, path);
        for (const [index, entry] of (user?.deliver ?? []).entries())
          if ('file' in entry)
            refuse(entry, [...path, 'deliver', index, 'file'], 'needs store; with a stack, use "keyturn watch"');
      }
      continue;
    }
    checkKeyName(stackit?.keySecret, ['databases', key, 'stackit', 'keySecret']);
    refuse(rds, ['databases', key, 'rds'], `${onlyDeployed}, or give host`);
    for (const [name, user] of Object.entries(users)) {
      for (const option of ['secret', 'secretName', 'replicaRegions'] as const)
        refuse(user?.[option], ['databases', key, 'users', name, option], onlyDeployed);
      if (user?.scheduler === 'secrets-manager')
        refuse(user, ['databases', key, 'users', name, 'scheduler'], onlyDeployed);
    }
  }
}
