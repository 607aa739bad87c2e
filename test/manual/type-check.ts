/** Type-checks snippets against the package's source, all in one run of the compiler. */
import { readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';
import { toolBin } from '../../sandbox/programs/programs.js';
import { GLOBALS, IMPORTS, PULUMI_AWS, WHOLE_MODULES } from './free-variables.js';

/** The snippets' files are only in memory. They seem to be in the checkout, so that they find its packages. */
const FOLDER = resolve('test/manual/snippets');
const ENTRIES = { keyturn: resolve('infra/index.ts'), 'keyturn/client': resolve('client/index.ts') };
const IMPORT = /^import\s[^;]*;/gm;

/** Returns each snippet's problems, in a map by the snippet. A snippet has `value`, `lang` and its page's `path`. */
export function typeCheck(snippets) {
  const files = new Map([
    [join(FOLDER, 'globals.ts'), GLOBALS],
    [join(FOLDER, 'pulumi-aws.ts'), PULUMI_AWS],
  ]);
  const names = snippets.map(fileNameOf);
  for (const [index, snippet] of snippets.entries()) files.set(names[index], moduleOf(snippet));
  const program = programOf(files);
  const problemsOf = (name) => {
    const file = program.getSourceFile(name);
    const errors = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
    const messages = errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
    return messages.length > 0 ? messages : uncheckedIn(file, program.getTypeChecker());
  };
  const inGlobals = problemsOf(join(FOLDER, 'globals.ts'));
  if (inGlobals.length > 0) throw new Error(`free-variables.ts: ${inGlobals.join('\n')}`);
  return new Map(snippets.map((snippet, index) => [snippet, problemsOf(names[index])]));
}

/** A snippet that exports `settledMaster` is the file `settled-master` to the others on its page. */
function fileNameOf({ path, value, lang }, index) {
  const exported = /^export function (\w+)/m.exec(value)?.[1];
  return join(FOLDER, path, `${exported?.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`) ?? index}.${lang}`);
}

/** A snippet that shows any import must show them all. `this` is a stack, as in a stack's constructor. */
function moduleOf({ value, lang }) {
  const imports = (value.match(IMPORT) ?? importsFor(value)).join('\n');
  const body = value.replace(IMPORT, '');
  if (lang === 'js' || /^export /m.test(body)) return `${imports}\n${body}\nexport {};`;
  return `${imports}\nexport async function snippet(this: import('aws-cdk-lib').Stack) {\n${body}\n}`;
}

function importsFor(code) {
  const own = Object.entries(ENTRIES).map(([name, file]) => [name, exportsOf(file)]);
  const named = [...own, ...Object.entries(IMPORTS)].flatMap(([from, names]) =>
    names.filter((name) => new RegExp(`\\b${name}\\b`).test(code)).map((name) => `import { ${name} } from '${from}';`),
  );
  return [...named, ...WHOLE_MODULES.flatMap(([pattern, line]) => (pattern.test(code) ? line : []))];
}

/** The values that an entry file exports, without its types. */
function exportsOf(file) {
  const lists = [...readFileSync(file, 'utf8').matchAll(/^export \{(.*?)\}/gms)];
  return lists.flatMap(([, list]) => list.split(',').map((name) => name.trim())).filter((name) => /^\w+$/.test(name));
}

function programOf(files) {
  const pulumi = toolBin('pulumi');
  const paths = {
    ...Object.fromEntries(Object.entries(ENTRIES).map(([name, file]) => [name, [file]])),
    '@pulumi/aws': [join(FOLDER, 'pulumi-aws.ts')],
    ...(pulumi && { '@pulumi/pulumi': [join(dirname(pulumi), 'node_modules/@pulumi/pulumi')] }),
  };
  const { options } = ts.convertCompilerOptionsFromJson(
    { target: 'es2023', module: 'preserve', types: ['node'], strict: true, checkJs: true, noEmit: true, paths },
    '.',
  );
  const host = ts.createCompilerHost(options);
  return ts.createProgram([...files.keys()], options, {
    ...host,
    jsDocParsingMode: ts.JSDocParsingMode.ParseForTypeErrors,
    directoryExists: (name) => name.startsWith(FOLDER) || host.directoryExists(name),
    fileExists: (name) => files.has(name) || host.fileExists(name),
    getSourceFile: (name, version) =>
      files.has(name) ? ts.createSourceFile(name, files.get(name), version, true) : host.getSourceFile(name, version),
  });
}

/** Finds what would let a mistake pass: a call of something whose type is `any`, that word, and a silenced error. */
function uncheckedIn(file, checker) {
  const found = /@ts-(ignore|nocheck|expect-error)/.test(file.text) ? ['An error is silenced.'] : [];
  const visit = (node) => {
    const isCall = ts.isCallExpression(node) || ts.isNewExpression(node);
    const isAny = isCall && checker.getTypeAtLocation(node.expression).flags & ts.TypeFlags.Any;
    if (isAny || node.kind === ts.SyntaxKind.AnyKeyword) found.push(`${node.getText()} is not checked.`);
    ts.forEachChild(node, visit);
  };
  visit(file);
  return found;
}
