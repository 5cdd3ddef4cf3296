import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import * as operators from 'freshet/operators';
import { describe, expect, it } from 'vitest';
import { allPages, blocksOf, FENCED, read } from '../../scripts/docs/pages.js';
import { excerpt, refreshed } from '../../scripts/docs/refresh.js';
import { ROOT } from '../support/basics.js';

const exists = (path) => existsSync(join(ROOT, path));
const proseOf = (page) => read(page).replace(FENCED, '');

/** As GitHub makes them. */
function anchorsOf(page) {
  const slugs = [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, i) => {
    const earlier = slugs.slice(0, i).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

function linksOf(page) {
  const links = proseOf(page)
    .replace(/`[^`\n]*`/g, '')
    .matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)/g);
  return [...links].map(([, path, anchor]) => ({ file: path ? join(dirname(page), path) : page, anchor }));
}

/** The tests, the files that they or the manual's commands name, and all that those import. */
function filesThatRun() {
  const namedIn = (text) => text.match(/\b(examples|topologies)\/[\w/-]+\.ts\b/g) ?? [];
  const tests = ['test', 'examples', 'templates'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((file) => file.endsWith('.test.ts'))
      .map((file) => join(folder, file)),
  );
  const commands = allPages()
    .flatMap(blocksOf)
    .filter(({ language }) => language === 'sh');
  const found = new Set([...tests, ...commands.flatMap(({ code }) => namedIn(code))]);
  for (const file of found) {
    if (!exists(file)) continue;
    const text = read(file);
    for (const [, path] of text.matchAll(/'(\.[\w./-]+)\.js'/g)) found.add(join(dirname(file), `${path}.ts`));
    if (file.endsWith('.test.ts')) for (const named of namedIn(text)) found.add(named);
  }
  return found;
}

const running = filesThatRun();

describe.each(allPages())('%s', (page) => {
  it('is up to date (`npm run docs` refreshes it)', async () => {
    expect(read(page)).toBe(await refreshed(page));
  });

  it('takes its code from files that the tests run', () => {
    const samples = blocksOf(page).filter(({ language }) => /^(ts|typescript|js|javascript)$/.test(language));
    expect(samples.filter(({ include = '' }) => !running.has(normalize(include.split('#')[0])))).toEqual([]);
  });

  it('links only to files and headings that exist', () => {
    const resolves = ({ file, anchor }) => exists(file) && (!anchor || anchorsOf(file).includes(anchor));
    expect(linksOf(page).filter((link) => !resolves(link))).toEqual([]);
  });
});

it('the README links to every page', () => {
  const linked = ['README.md', ...linksOf('README.md').map(({ file }) => file)];
  expect(allPages().filter((page) => !linked.includes(page))).toEqual([]);
});

it('the operator reference has every export', () => {
  const [parts, helpers] = read('docs/operators.md').split('\n## Helpers\n');
  const isListed = (name) => parts.includes(`\n### ${name}\n`) || helpers.includes(`\`${name}\``);
  expect(Object.keys(operators).filter((name) => !isListed(name))).toEqual([]);
});

it('the architecture page has every folder of src/', () => {
  const page = read('docs/architecture.md');
  expect(readdirSync(join(ROOT, 'src')).filter((name) => !page.includes(`src/${name}`))).toEqual([]);
});

it('a region is dedented, and loses the markers of those inside it', () => {
  const source = [
    'a',
    '  // #region x',
    '  b',
    '  // #region y',
    '    c',
    '  // #endregion',
    '  d',
    '  // #endregion',
  ];
  expect(excerpt(source.join('\n'), 'x')).toBe('b\n  c\nd');
  expect(() => excerpt(source.join('\n'), 'z')).toThrow('no region "z"');
});
