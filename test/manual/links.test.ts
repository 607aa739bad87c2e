import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { PAGES, readPage, textOf } from './markdown.js';

const SOURCES = ['cli', 'client', 'examples', 'functions', 'infra', 'sandbox', 'schemas', 'scripts', 'shared', 'trial'];

/** GitHub's rule: small letters, no punctuation but "-" and "_", "-" for each space, and a number for a repeat. */
function anchorsOf(page) {
  const anchors = [];
  for (const heading of page.all('heading')) {
    const plain = textOf(heading).toLowerCase();
    const base = plain.replace(/[^\p{L}\p{M}\p{N}_ -]/gu, '').replaceAll(' ', '-');
    let anchor = base;
    for (let count = 1; anchors.includes(anchor); count++) anchor = `${base}-${count}`;
    anchors.push(anchor);
  }
  return anchors;
}

function linksOf(page) {
  const inHtml = page
    .all('html')
    .flatMap(({ value, where }) => [...value.matchAll(/\b(?:href|src)="(.*?)"/g)].map(([, url]) => ({ url, where })));
  return [...page.all('link', 'image', 'definition'), ...inHtml];
}

/** A link to another site is not followed. `page` is the one that the link stands on, if it is on one. */
function problemWith(url, page) {
  if (/^\w+:/.test(url)) return /^https:\/\/[\w-]+\.\w/.test(url) && URL.canParse(url) ? undefined : 'no https address';
  const [file, anchor] = decodeURI(url).split('#');
  const path = file === '' ? page.path : join(dirname(page?.path ?? '.'), file);
  if (file !== '' && (file.startsWith('/') || path.startsWith('..') || !existsSync(path))) return 'no such file';
  if (anchor === undefined) return file === '' ? 'empty' : undefined;
  const target = file === '' ? page : PAGES.find((each) => each.path === path);
  return target && anchorsOf(target).includes(anchor) ? undefined : 'no such heading';
}

function broken(links, page) {
  return links.flatMap(({ url, where }) => {
    const problem = problemWith(url, page);
    return problem ? `${where}: ${url}: ${problem}` : [];
  });
}

const mentionsIn = (where, text) => (text.match(/\bdocs\/[\w-]+\.md(#[\w-]+)?/g) ?? []).map((url) => ({ url, where }));

it('every link and image in the manual leads somewhere', () => {
  expect(PAGES.flatMap((page) => broken(linksOf(page), page))).toEqual([]);
});

it('every page that a message, a comment or an example names exists', () => {
  const files = SOURCES.flatMap((folder) => readdirSync(folder, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  const mentions = [...files, 'keyturn.yaml'].flatMap((file) => mentionsIn(file, readFileSync(file, 'utf8')));
  expect(mentions).not.toEqual([]);
  expect(broken(mentions)).toEqual([]);
});

it('the index lists every page', () => {
  const listed = linksOf(readPage('docs/README.md')).map(({ url }) => join('docs', url.split('#')[0]));
  const pages = PAGES.map(({ path }) => path).filter((path) => path.startsWith('docs/') && path !== 'docs/README.md');
  expect(pages.filter((path) => !listed.includes(path))).toEqual([]);
});

it('names headings as GitHub does', () => {
  const page = readPage('page.md', "# `run --watch`\n\n## AWS's `a.B`: why?\n\n## Limits\n\n## Limits\n");
  expect(anchorsOf(page)).toEqual(['run---watch', 'awss-ab-why', 'limits', 'limits-1']);
});

it.each([
  ['[a](gone.md)', 'no such file'],
  ['![a](gone.svg)', 'no such file'],
  ['<img src="gone.svg">', 'no such file'],
  ['[a]: gone.md', 'no such file'],
  ['[a](cli.md#gone)', 'no such heading'],
  ['[a](#gone)', 'no such heading'],
  ['[a](htps://example.com)', 'no https address'],
])('finds the broken link %s', (text, problem) => {
  const page = readPage('docs/page.md', text);
  expect(broken(linksOf(page), page)).toEqual([expect.stringContaining(problem)]);
});

it('finds a message that names a missing heading', () => {
  expect(broken(mentionsIn('a.ts', 'See docs/cli.md#gone.'))).toEqual(['a.ts: docs/cli.md#gone: no such heading']);
});
