// JSON as people write it by hand, with comments and trailing commas.
import { createRequire } from 'node:module';
import type * as Jsonc from 'jsonc-parser';
import { FreshetError } from './errors.js';
import { decodeUnicode } from './text.js';

/** The search for a syntax error recurses, so it stops here. */
const MAX_DEPTH = 100;

/** Loaded on first use, which plain JSON never reaches. */
const jsonc = (): typeof Jsonc => createRequire(import.meta.url)('jsonc-parser') as typeof Jsonc;

/** Throws `FreshetError` for a syntax error, with its line and column. */
export function parseJsonFile(bytes: Uint8Array): unknown {
  return parse(decodeUnicode(bytes), 1);
}

/** The values of a file that has one a line. */
export function parseJsonLines(bytes: Uint8Array): { line: number; value: unknown }[] {
  return asPlainJson(decodeUnicode(bytes))
    .split(/\r\n?|\n/)
    .map((text) => text.trimEnd().replace(/,$/, ''))
    .flatMap((text, index) => (text === '' ? [] : { line: index + 1, value: parse(text, index + 1) }));
}

/** Values always come from `JSON.parse`, which is fast, does not recurse, and takes `__proto__` as any other key. */
function parse(text: string, firstLine: number): unknown {
  try {
    return JSON.parse(text);
  } catch {
    checkSyntax(text, firstLine);
    return JSON.parse(asPlainJson(text));
  }
}

function checkSyntax(text: string, firstLine: number): void {
  const { visit, printParseErrorCode } = jsonc();
  const refuse = (problem: string, line: number, column: number): never => {
    throw new FreshetError(`not JSON at line ${firstLine + line}, column ${column + 1}: ${problem}`);
  };
  let depth = 0;
  const enter = (_offset: number, _length: number, line: number, column: number): void => {
    if (++depth > MAX_DEPTH) refuse(`nested over ${MAX_DEPTH} deep`, line, column);
  };
  const leave = (): void => void depth--;
  const visitor: Jsonc.JSONVisitor = {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: leave,
    onArrayEnd: leave,
    onError(code, offset, length, line, column) {
      const problem = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
      const found = length > 0 ? `, at ${text.slice(offset, offset + Math.min(length, 40))}` : '';
      refuse(problem.toLowerCase() + found, line, column);
    },
  };
  visit(text, visitor, { allowTrailingComma: true });
}

/** Puts spaces in place of comments and trailing commas, so that all else keeps its line and column. */
function asPlainJson(text: string): string {
  const scanner = jsonc().createScanner(text);
  const blanks: [start: number, end: number][] = [];
  let comma: number | undefined;
  while (scanner.getPosition() < text.length) {
    scanner.scan();
    const start = scanner.getTokenOffset();
    const first = text.charAt(start);
    if (first === '/' && scanner.getTokenLength() > 1 && !scanner.getTokenError()) {
      blanks.push([start, scanner.getPosition()]);
    } else if (first.trim() !== '') {
      if (comma !== undefined && (first === '}' || first === ']')) blanks.push([comma, comma + 1]);
      comma = first === ',' ? start : undefined;
    }
  }
  let plain = '';
  for (const [start, end] of blanks.sort(([a], [b]) => a - b))
    plain += text.slice(plain.length, start) + text.slice(start, end).replace(/[^\r\n]/g, ' ');
  return plain + text.slice(plain.length);
}
