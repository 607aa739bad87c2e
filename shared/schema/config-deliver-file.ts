/** The entry `{file: ...}` of a user's `deliver` list. */
import * as z from 'zod';
import { word } from './fields.js';
import { FILE_FORMATS, MODE_PATTERN, MODE_RULE, modeProblem } from './file-formats.js';
import { shellCommand } from './shell-command.js';

const path = z.string().regex(/^[^\p{Cc}]*[^\p{Cc}/]$/u, { error: 'must be the path of a file' });
const noTilde = path.refine((text) => !text.startsWith('~/'), { error: 'is not read by a shell; write "~" out' });

export const fileEntry = z
  .strictObject({
    file: noTilde.describe("With store: a file to keep current. A relative path starts at the config's folder."),
    format: word(FILE_FORMATS).optional().describe('Or give template.'),
    template: noTilde.optional().describe('A file with placeholders such as {{password}}.'),
    mode: z
      .string()
      .regex(MODE_PATTERN, { error: `must be ${MODE_RULE}` })
      .meta({ type: ['string', 'integer'] })
      .optional()
      .describe('Default: 600.'),
    reload: shellCommand
      .optional()
      .describe('A shell command to run after each change. The old credential stays until it has succeeded.'),
  })
  .superRefine(({ format, template, mode }, context) => {
    const wrong = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
    if (!format && !template) wrong('format', `is needed, or else template. It is one of ${FILE_FORMATS.join(', ')}`);
    if (format && template) wrong('template', 'takes the place of format; remove one of the two');
    const problem = modeProblem(format, mode);
    if (problem) wrong('mode', problem);
  });

/** With `overlap` the user name changes. Any other delivery may be what tells the application the new one. */
export function lonePgpassWarning({
  strategy,
  deliver = [],
}: {
  strategy?: string;
  deliver?: object[];
}): string | undefined {
  const isAlone = deliver.length > 0 && deliver.every((entry) => 'format' in entry && entry.format === 'pgpass');
  if (strategy !== 'overlap' || !isAlone) return undefined;
  return 'with overlap the user name changes, and a pgpass file does not tell libpq which to use; deliver pg-service';
}
