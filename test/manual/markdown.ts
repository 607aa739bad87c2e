/** Reads the manual's pages with the Markdown parser that Prettier has. */
import { readdirSync, readFileSync } from 'node:fs';
import { parsers } from 'prettier/plugins/markdown';

/** `text` is for a made-up page. Each of the page's parts has `where`, its file and line. */
export function readPage(path, text = readFileSync(path, 'utf8')) {
  const nodes = flatten(parsers.markdown.parse(text, {}));
  for (const node of nodes) Object.assign(node, { path, where: `${path}:${node.position.start.line}` });
  return { path, text, all: (...types) => nodes.filter(({ type }) => types.includes(type)) };
}

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
].map((path) => readPage(path));

/** The languages that each test file checks. Nothing is checked in `text`, but for the commands after a "$ ". */
export const LANGUAGES = {
  config: ['yaml'],
  json: ['json'],
  script: ['ts', 'js'],
  shell: ['sh'],
  output: ['text', 'console'],
  sql: ['sql'],
  hcl: ['hcl'],
  ini: ['ini'],
};

/** Every code block of the manual in one of these languages. */
export function blocksIn(languages) {
  return PAGES.flatMap((page) => page.all('code')).filter(({ lang }) => languages.includes(lang));
}

/** The rows of the page's tables. Each has its cells, its table's first header cell, and the heading above it. */
export function rowsOf(page) {
  let heading;
  return page.all('heading', 'table').flatMap((node) => {
    if (node.type === 'heading') heading = textOf(node);
    const [head, ...rows] = node.type === 'table' ? node.children : [];
    return rows.map(({ children }) => ({ heading, header: textOf(head.children[0]), cells: children }));
  });
}

export function textOf(node) {
  return node.type === 'html' ? '' : (node.value ?? (node.children ?? []).map(textOf).join(''));
}

/** The pieces of inline code in a node. */
export function codeIn(node) {
  return flatten(node).flatMap(({ type, value }) => (type === 'inlineCode' ? value : []));
}

function flatten(node) {
  return [node, ...(node.children ?? []).flatMap(flatten)];
}
