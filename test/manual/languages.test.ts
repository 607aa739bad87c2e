import { expect, it } from 'vitest';
import { LANGUAGES, PAGES, readPage } from './markdown.js';

function uncheckedBlocks(page) {
  const known = Object.values(LANGUAGES).flat();
  return page.all('code').flatMap(({ lang, where }) => (known.includes(lang) ? [] : `${where}: ${lang ?? 'none'}`));
}

it('every code block is in a language that has a check', () => {
  expect(PAGES.flatMap(uncheckedBlocks)).toEqual([]);
});

it('finds a block with no language, and one in a list whose language has no check', () => {
  const page = readPage('page.md', '```\na\n```\n\n1. Then:\n\n   ```cobol\n   b\n   ```\n');
  expect(uncheckedBlocks(page)).toEqual(['page.md:1: none', 'page.md:7: cobol']);
});
