import { Option, type Command } from 'commander';
import type { Answers } from '../init/answers.js';

const EXAMPLES = `
Without a URI, init asks on a terminal. What it is not told becomes a marked placeholder. It overwrites nothing.

Examples:
  keyturn init --local --uri postgres://app@db.example.com/orders --ca-file ca.pem
  keyturn init --uri mysql://app@db.example.com/shop --vpc vpc-1 --subnets subnet-1,subnet-2 --security-group sg-1`;

/** It opens no backend, and loads its code only when it runs, so that the other commands start no slower. */
export function addInit(program: Command): void {
  const forAws = (flags: string, description: string) => new Option(flags, `AWS: ${description}`).conflicts('local');
  program
    .command('init [uri]')
    .description('write a first config, and for AWS a cdk.json, and print the SQL for the admin')
    .option('--local', 'keep the passwords in a folder here, with no AWS')
    .option('--uri <uri>', 'the database and the user to rotate; leave the password out')
    .option('--engine <engine>', "postgres, mysql, mariadb, valkey or mongodb (default: the URI's)")
    .option('--name <key>', "the database's key in the config (default: its name)")
    .option('--user <name>', "the user to rotate (default: the URI's, or app)")
    .option('--existing', 'that user exists already, and keeps its password until the first rotation')
    .option('--admin <name>', 'the user that Keyturn logs in as to change passwords (default: keyturn)')
    .option('--admin-password-env <name>', 'local: the variable with its password (default: KEYTURN_ADMIN_PASSWORD)')
    .option('--ca-file <path>', "the CA of the server's certificate (default: the RDS CAs and the public roots)")
    .option('--server-name <name>', 'the name in that certificate (default: the host)')
    .option('--tls <mode>', "verify-full or disable (default: verify-full, unless the URI's TLS is off)")
    .addOption(forAws('--admin-secret <name>', "the admin's secret (default: keyturn/DATABASE/admin)"))
    .addOption(forAws('--secret <name>', 'the secret with the password of an existing user'))
    .addOption(forAws('--vpc <id>', 'the VPC from which the database is reached'))
    .addOption(forAws('--no-vpc', 'the database is reached over the internet'))
    .addOption(forAws('--subnets <ids>', 'private subnets with a NAT gateway, separated by commas'))
    .addOption(forAws('--security-group <id>', "the database's group, which gets a rule for the worker"))
    .addOption(forAws('--stack-name <name>', 'the name of the stack (default: Keyturn)'))
    .option('--yes', 'ask nothing')
    .addHelpText('after', EXAMPLES)
    // Commander repeats an unknown option with its value, which may be a URI with a password.
    .configureOutput({ outputError: (text, write) => write(text.replace(/(unknown option '[^=:']*)[=:].*'/s, "$1'")) })
    .action(async (uri: string | undefined, flags: Answers) => {
      process.exitCode = await (await import('../init/init.js')).init(program.opts(), uri, flags);
    });
}
