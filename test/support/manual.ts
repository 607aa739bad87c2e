/** Takes recipes straight from the manual, so that the tests run what a reader would copy. */
import { readFileSync } from 'node:fs';

/** The first code block in that language under the heading. */
export function blockUnder(page, heading, language) {
  const text = readFileSync(`docs/${page}.md`, 'utf8');
  const start = text.indexOf(`# ${heading}\n`);
  const block = start === -1 ? undefined : new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 's').exec(text.slice(start));
  if (!block) throw new Error(`docs/${page}.md has no ${language} block under "${heading}".`);
  return block[1];
}
