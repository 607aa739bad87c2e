/** The example values that `keyturn init` writes where it was given none. */
import { isMap, isNode, isScalar, isSeq, type Document, type Pair } from 'yaml';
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
  const databases = document.get('databases');
  return [
    ...warningsIn('aws.vpc', document.getIn(['aws', 'vpc'])),
    ...pairsOf(databases).flatMap(({ key, value }) => warningsIn(`databases.${String(key)}`, value)),
  ];
}

function warningsIn(path: string, section: unknown): string[] {
  return pairsOf(section).flatMap(({ key, value }) => {
    if (!isNode(value) || !value.comment?.includes(PLACEHOLDER)) return [];
    const texts = (isSeq(value) ? value.items : [value]).filter(isScalar).map(String);
    const example = texts.find((text) => Object.values(EXAMPLES).flat().includes(text));
    if (example === undefined) return [];
    const where = quote(`${path}.${String(key)}`, 200);
    return `${where}: ${example} is the example that "keyturn init" wrote. Replace it with your own.`;
  });
}

function pairsOf(node: unknown): Pair[] {
  return isMap(node) ? node.items : [];
}
