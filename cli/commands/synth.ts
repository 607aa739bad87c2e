import type { Command } from 'commander';

/** It opens no backend, and loads its code only when it runs, so that the other commands start no slower. */
export function addSynth(program: Command): void {
  program
    .command('synth')
    .description('turn the config into a stack: for "cdk deploy", or with --out for plain CloudFormation')
    .option('--out <dir>', 'write template.json and zipped code that need no CDK bootstrap')
    .addHelpText('after', '\nExample:\n  keyturn synth --out keyturn.out')
    .action(async ({ out }: { out?: string }) => (await import('../synth/synth.js')).synth(program.opts(), out));
}
