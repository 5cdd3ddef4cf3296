import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../setup.js';

export const FENCED = /^(?<indent> *)```(?<language>\w*)\n(?<code>.*?)^\k<indent>```$/gms;

export const read = (path) => readFileSync(join(root, path), 'utf8');

export function allPages() {
  const pages = readdirSync(join(root, 'docs')).filter((file) => file.endsWith('.md'));
  return ['README.md', ...pages.map((file) => `docs/${file}`)];
}

export function dedent(code) {
  const margin = Math.min(...(code.match(/^ *(?=\S)/gm) ?? ['']).map(({ length }) => length));
  return code.replace(new RegExp(`^ {${margin}}`, 'gm'), '');
}

/**
 * A page's blocks of code, with what a marker before each says. `include` is the `path#region` that it is copied
 * from. `keepsRunning` marks a command that the reader leaves running in a terminal of its own.
 */
export function blocksOf(page) {
  const text = read(page);
  return [...text.matchAll(FENCED)].map(({ index, groups: { language, code } }) => ({
    language,
    code: dedent(code),
    include: /<!-- include: (\S+) -->\s*$/.exec(text.slice(0, index))?.[1],
    keepsRunning: /<!-- keeps running -->\s*$/.test(text.slice(0, index)),
  }));
}
