/** What is left to do after `keyturn init`, in order. The last step's last command makes the first password. */
import { PLACEHOLDER } from '../../shared/schema/config-placeholders.js';
import { findCdk, INSTALL_CDK } from '../synth/find-cdk.js';
import { adminStatements } from './admin-statements.js';
import type { AwsStore, Setup } from './setup.js';

export interface Step {
  readonly id: 'fill-in' | 'admin' | 'admin-password' | 'user-password' | 'install' | 'run';
  readonly text: string;
  readonly commands: string[];
}

export function nextSteps(setup: Setup, placeholders: string[]): Step[] {
  const { file, admin, store } = setup;
  const { how, lines } = adminStatements(setup);
  const fillIn = `In ${file}, replace the values that are marked "${PLACEHOLDER}": ${placeholders.join(', ')}.`;
  return [
    ...(placeholders.length > 0 ? [step('fill-in', fillIn)] : []),
    step('admin', `Unless it exists, create the admin "${admin}" ${how}:`, ...lines),
    ...(store.kind === 'local' ? localSteps(setup, store.passwordEnv) : awsSteps(setup, store)),
  ];
}

function localSteps({ file, databaseKey, userKey, username, isExisting }: Setup, passwordEnv: string): Step[] {
  const id = `${databaseKey}/${userKey}`;
  const keyturn = [
    ...(process.env.npm_command === 'exec' ? ['npx'] : []),
    'keyturn',
    ...(file === 'keyturn.yaml' ? [] : ['--config', shellWord(file)]),
  ].join(' ');
  const password = step(
    'admin-password',
    "Put the admin's password in a variable. In bash or zsh, this reads it without showing it:",
    `read -rs ${passwordEnv} && export ${passwordEnv}`,
  );
  if (!isExisting) {
    const text = `Create "${username}" with its first password. If it exists, this stops and says how to import it:`;
    return [password, step('run', text, `${keyturn} apply`)];
  }
  return [
    password,
    step('user-password', `Store the password that "${username}" has now:`, `${keyturn} import ${id} < password.txt`),
    step('run', 'Rotate it. The old password stops working at once:', `${keyturn} rotate ${id}`),
  ];
}

function awsSteps({ admin, username }: Setup, { adminSecret, userSecret }: AwsStore): Step[] {
  const store = (id: Step['id'], name: string, secret: string, file: string) => {
    const json = `{"username": ${JSON.stringify(name)}, "password": "..."}`;
    // An ARN names a secret that exists already.
    if (secret.startsWith('arn:')) return step(id, `Check that the secret ${secret} holds ${json}.`);
    return step(
      id,
      `Unless the secret exists, write ${json} to ${file}, store it, and delete the file:`,
      `aws secretsmanager create-secret --name=${shellWord(secret)} --secret-string file://${file}`,
    );
  };
  const cdk = findCdk(['.']);
  const install =
    'problem' in cdk ? `Install the CDK, since ${cdk.problem}` : 'Unless you have it, install the cdk command';
  // A copy that npx fetched for one run cannot be found by the command in cdk.json.
  const isTemporary = import.meta.url.includes('/_npx/');
  return [
    store('admin-password', admin, adminSecret, 'admin.json'),
    ...(userSecret === undefined ? [] : [store('user-password', username, userSecret, 'login.json')]),
    step(
      'install',
      `${install}${isTemporary ? '. Install Keyturn in this folder too' : ''}:`,
      `${INSTALL_CDK} aws-cdk@2`,
    ),
    step(
      'run',
      'Deploy. An account and Region that are new to the CDK need "npx cdk bootstrap" first:',
      'npx cdk deploy',
    ),
  ];
}

function step(id: Step['id'], text: string, ...commands: string[]): Step {
  return { id, text, commands };
}

function shellWord(text: string): string {
  return /^[\w./][\w./@+=-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
