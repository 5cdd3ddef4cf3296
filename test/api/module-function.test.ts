import { transform } from 'esbuild';
import { expect, it } from 'vitest';
import { runModule } from '../../src/api/module-function.js';

async function run(source) {
  const counter = { count: 0, raise: () => counter.count++ };
  const modules = { plain: { default: 'first', a: 1, from: 2, b: 3 }, counter };
  const { code } = await transform(source, { format: 'esm', target: 'node20' });
  const load = async (specifier) => modules[specifier];
  return runModule(code, {
    url: 'mine.ts',
    globals: {},
    load,
    hasLiveBindings: (name) => name === 'counter',
  });
}

it.each([
  [`import d, { a, from, b as c } from 'plain'; export default [d, a, from, c];`, ['first', 1, 2, 3]],
  [`import d, * as all from 'plain'; import 'counter'; export default [d, all.a];`, ['first', 1]],
  [`const early = a; import { a } from 'plain'; export const other = 0; export default early;`, 1],
  [`import { count, raise } from 'counter'; raise(); export default count;`, 1],
  [`export default (await import('pl' + 'ain'.trim())).a;`, 1],
  [`export default [import.meta.absent, (function () { return this; })()];`, [undefined, undefined]],
  ['export default `\nimport x from "y";\nexport { x };`;', '\nimport x from "y";\nexport { x };'],
  [`#!/usr/bin/env node\nexport * from 'plain'; export default 1;`, 1],
  [`export const other = 1;`, undefined],
  [`import {} from 'plain';`, undefined],
])('%j gives what a module would', async (source, exported) => {
  expect(await run(source)).toEqual(exported);
});

it('keeps lines and columns', async () => {
  const code = `import {\n  a\n} from "m";\nimport("m"), function fail() {\n  throw new Error(a);\n}();`;
  const error = await runModule(code, {
    url: 'mine.ts',
    globals: {},
    load: async () => ({ a: 1 }),
    hasLiveBindings() {},
  }).catch((thrown) => thrown);
  expect(error.stack).toContain('at fail (mine.ts:5:9)');
});
