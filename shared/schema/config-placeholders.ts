/** The example values that `keyturn init` writes where it was given none. */
import { isNode, isPair, visit, type Document } from 'yaml';
import { quote } from './outside-text.js';

/** Starts the comment beside an example value. */
export const PLACEHOLDER = 'FILL IN';

export const EXAMPLES = {
  host: 'db.example.com',
  vpc: 'vpc-0123456789abcdef0',
  subnets: ['subnet-0123456789abcdef0', 'subnet-0123456789abcdef1'],
  securityGroups: ['sg-0123456789abcdef0'],
};

/**
 * Warns of each example that is still in the file, since a deploy would otherwise run for minutes before it fails. The
 * mark alone is not enough, because people replace a value and leave its comment.
 */
export function placeholderWarnings(document: Document): string[] {
  const examples = new Set<unknown>(Object.values(EXAMPLES).flat());
  const warnings: string[] = [];
  visit(document, {
    Pair(_, pair, ancestors) {
      if (!isNode(pair.value) || !pair.value.comment?.includes(PLACEHOLDER)) return;
      const example: unknown = [pair.value.toJSON()].flat().find((each) => examples.has(each));
      if (typeof example !== 'string') return;
      const path = [...ancestors.filter(isPair), pair].map(({ key }) => String(key)).join('.');
      warnings.push(
        `${quote(path, 200)}: ${example} is the example that "keyturn init" wrote. Replace it with your own.`,
      );
    },
  });
  return warnings;
}
