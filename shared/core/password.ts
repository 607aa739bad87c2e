import type { Random } from './ports.js';

const LOWER = 'abcdefghijklmnopqrstuvwxyz';
const LETTERS = LOWER + LOWER.toUpperCase();
/** Nothing here needs escaping in a URI, a JDBC URL, `.pgpass` or a shell. */
const ALPHABET = `${LETTERS}0123456789-_.`;
const CLASSES = [/[a-z]/, /[A-Z]/, /\d/, /[-_.]/];

/** Has one of each class, for password policies, and starts with a letter, so that it never reads as an option. */
export function generatePassword(length: number, random: Random): string {
  const pick = (from: string) => from.charAt(random.below(from.length));
  for (;;) {
    const password = pick(LETTERS) + Array.from({ length: length - 1 }, () => pick(ALPHABET)).join('');
    if (CLASSES.every((pattern) => pattern.test(password))) return password;
  }
}
