/** Finds where Terraform itself has left a state on the disk in plain text. */
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const STATE_FILE = /\.tfstate(\.\d+)?(\.backup)?$/;

/** One warning for each such file in Terraform's working folder, and for a plan that the command has saved. */
export function plainTextWarnings(command: string[]): string[] {
  const folder = optionOf(command, 'chdir') ?? '.';
  const hasContent = (file: string) => (statSync(file, { throwIfNoEntry: false })?.size ?? 0) > 0;
  const names = statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder) : [];
  const warnings = names
    .filter((name) => STATE_FILE.test(name) && hasContent(join(folder, name)))
    .map((name) => `Terraform has left a state in plain text in ${join(folder, name)}. ${adviceFor(name)}`);
  const plan = optionOf(command, 'out');
  if (plan === undefined || !hasContent(plan.startsWith('/') ? plan : join(folder, plan))) return warnings;
  return [...warnings, `The saved plan ${plan} holds a copy of the state in plain text. Delete it once it is applied.`];
}

function adviceFor(name: string): string {
  if (name === 'errored.tfstate')
    return 'It is newer than the stored one. Remove the cause, run "keyturn state -- tofu state push errored.tfstate", and then delete it.';
  if (name === 'terraform.tfstate')
    return 'To move it to your store, declare backend "http" {}, and run "keyturn state -- tofu init -migrate-state".';
  return 'Delete it once "keyturn state -- tofu state list" shows your resources.';
}

/** Terraform takes both `-out=FILE` and `-out FILE`. */
function optionOf(command: string[], name: string): string | undefined {
  const index = command.findIndex((word) => word.replace(/^--/, '-').split('=')[0] === `-${name}`);
  return index === -1 ? undefined : (/=(.*)/s.exec(command[index] ?? '')?.[1] ?? command[index + 1]);
}
