import * as z from 'zod';

/**
 * A shell command in a config. The config reader recognises this very schema, and puts no `${env:NAME}` into such a
 * value, because the shell would run a variable's text as code. So use it for every key that holds a command.
 */
export const shellCommand = z.string().min(1, { error: 'must be a shell command' });
