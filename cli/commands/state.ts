import { InvalidArgumentError, type Command } from 'commander';

/** The command's code is loaded only when it runs. */
export function addState(program: Command): void {
  program
    .command('state <command...>')
    .description("run Terraform or OpenTofu with its state kept by the config's state: commands")
    .option('--name <name>', 'which state, for the commands as $KEYTURN_KEY (default: default)', nameOf)
    .addHelpText('after', '\nExample:\n  keyturn state -- tofu apply')
    .action(async (command: string[], { name }: { name?: string }) => {
      const { serveState } = await import('../state/serve-state.js');
      process.exitCode = await serveState(program.opts(), command, name);
    });
}

function nameOf(text: string): string {
  if (/^[A-Za-z0-9][\w.-]{0,62}$/.test(text)) return text;
  throw new InvalidArgumentError('Give up to 63 letters, digits, "_", "." or "-", starting with a letter or a digit.');
}
