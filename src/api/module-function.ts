// Runs a bundle, which is an ES module, as the body of a function. Node never unloads a module that it has imported,
// while a function is collected like any other value.
//
// The rewriting moves no code to another line or column, so the bundle's source map still applies. It relies on the
// forms that esbuild prints: the only exports are in one statement at the end.
import { compileFunction } from 'node:vm';
import { type ExportSpecifier, type ImportSpecifier, init, parse } from 'es-module-lexer';

/** Stands for the keyword in `import()` and `import.meta`, and has its length. */
const IMPORT = '_mport';
/** A binding in an import statement: `name`, `name as local` or `* as local`. */
const BINDING = /([^\s,{}]+)(?:\s+as\s+([^\s,{}]+))?/g;

export type Namespace = Record<string, unknown>;

export interface ModuleHost {
  /** What stack traces call the code. */
  url: string;
  /** Replacements for global variables. */
  globals: Record<string, unknown>;
  load(specifier: string, options?: ImportCallOptions): Promise<Namespace>;
  /** Whether a module may assign to its exports later. Such imports slow down the code's use of global variables. */
  hasLiveBindings(specifier: string): boolean;
}

interface Edit {
  start: number;
  end: number;
  text: string;
}

/** Resolves to the module's default export. */
export async function runModule(code: string, host: ModuleHost): Promise<unknown> {
  await init;
  const [imports, exports] = parse(code);
  const constants = new Map<string, unknown>();
  const live = Object.create(null) as Namespace;
  for (const statement of imports.filter(isStatic)) {
    const specifier = statement.n!;
    const namespace = await host.load(specifier, { with: Object.fromEntries(statement.at ?? []) });
    for (const [name, local] of bindingsOf(code, statement)) {
      if (name === '*') constants.set(local, namespace);
      else if (!(name in namespace)) throw missingExport(name, code, statement, host.url);
      else if (host.hasLiveBindings(specifier))
        Object.defineProperty(live, local, { get: () => namespace[name] });
      else constants.set(local, namespace[name]);
    }
  }

  const body = applyEdits(code, [
    ...imports.map((each) => importEdit(code, each)),
    ...exportEdits(code, exports),
  ]);
  const scope = Object.getOwnPropertyNames(live).length > 0 ? 'with (this) ' : '';
  const source = `${scope}return async function (${[...constants.keys()].join()}) { 'use strict';\n${body}\n}`;
  const importer = Object.assign(
    (specifier: unknown, options?: ImportCallOptions) => host.load(String(specifier), options),
    { meta: {} },
  );
  const globals = { ...host.globals, [IMPORT]: importer };
  const outer = compileFunction(source, Object.keys(globals), { filename: host.url, lineOffset: -1 });
  const run = outer.apply(live, Object.values(globals)) as (...imported: unknown[]) => Promise<unknown>;
  return run(...constants.values());
}

const isStatic = ({ d }: ImportSpecifier): boolean => d === -1;

function bindingsOf(code: string, { ss, s }: ImportSpecifier): [name: string, local: string][] {
  const [, clause = ''] = /^import\s(.*)\sfrom\s*.$/s.exec(code.slice(ss, s)) ?? [];
  return Array.from(clause.matchAll(BINDING), ({ 1: name = '', 2: local, index }) => {
    const isDefault = index === 0 && name !== '*';
    return [isDefault ? 'default' : name, local ?? name];
  });
}

/** The error has the stack frame of the import statement, as Node's own would. */
function missingExport(name: string, code: string, { n, ss }: ImportSpecifier, url: string): Error {
  const error = new SyntaxError(`The requested module '${n}' does not provide an export named '${name}'`);
  const line = code.slice(0, ss).split('\n').length;
  return Object.assign(error, { stack: `${String(error)}\n    at ${url}:${line}:1` });
}

function importEdit(code: string, statement: ImportSpecifier): Edit {
  const { ss: start, se: end } = statement;
  if (isStatic(statement)) return { start, end, text: code.slice(start, end).replace(/[^\n]/g, ' ') };
  return { start, end: start + IMPORT.length, text: IMPORT };
}

function exportEdits(code: string, exports: readonly ExportSpecifier[]): Edit[] {
  const [first, last] = [exports[0], exports.at(-1)];
  if (!first || !last) return [];
  const start = code.lastIndexOf('\nexport ', first.s) + 1;
  if (code.startsWith('export default ', start)) return [{ start, end: first.e, text: 'return' }];
  const local = exports.find(({ n }) => n === 'default')?.ln;
  return [{ start, end: code.indexOf('}', last.e) + 1, text: `return ${local}` }];
}

function applyEdits(code: string, edits: Edit[]): string {
  if (code.startsWith('#!')) edits.push({ start: 0, end: 2, text: '//' });
  let [result, copied] = ['', 0];
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start)) {
    result += code.slice(copied, start) + text;
    copied = end;
  }
  return result + code.slice(copied);
}
