// Runs the manual's `sh` blocks: each page's in order, in one shell, in a folder that looks like a checkout.
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { allPages, blocksOf, read } from '../../scripts/docs/pages.js';
import { ROOT, tempDir } from '../support/basics.js';
import { CLI } from '../support/cli.js';
import { shell, usersEnv } from '../support/shell.js';

/** CI runs the project's own scripts itself, and package.test.ts clones and installs. */
const RUN_ELSEWHERE =
  /^(npm test|npm run (trials|bench|lint|typecheck|docs|simulate)|npm install|git clone)\b.*$/gm;
/** A command of ours, unless it is timed, counted or put in the background. */
const MAY_NOT_END = /^(?=(freshet|npx freshet|npm start) )(?!.*(--duration|--count|&$))/gm;
/** Shell functions for blocks marked `keeps running`. A run lasts until the next one starts, or the page ends. */
const TERMINALS = `
start() {
  log=$(mktemp -p .)
  freshet "$@" >$log 2>&1 &
  until grep -qE 'Ctrl-C stops|listening to ' $log; do kill -0 $! || { cat $log; false; }; sleep 0.1; done
  logs="$logs $log"
}
start_peek() { start peek "$@"; peek=$!; }
start_run() { stop_run; start run "$@"; run=$!; }
stop_run() {
  if [ -n "$peek" ]; then wait $peek; fi
  if [ -n "$run" ]; then kill $run; wait $run; cat $logs; fi
  peek= run= logs=
}`;
/** What a page promises that its commands print. */
const PROMISED = {
  'docs/getting-started.md': ['out/smoothed  value = 21.5', 'home took in 1 message', 'fridge is valid'],
};

const commandsOf = (page) =>
  blocksOf(page)
    .filter(({ language }) => language === 'sh')
    .map(({ code, keepsRunning }) => (keepsRunning ? code.replace('npx freshet ', 'start_') : code))
    .join('\n')
    .replaceAll('\\\n', ' ');

function checkoutLookalike() {
  const cwd = tempDir();
  for (const folder of ['examples', 'topologies', 'docs/examples'])
    cpSync(join(ROOT, folder), join(cwd, folder), { recursive: true });
  // The tutorial has its reader write this file.
  cpSync(join(ROOT, 'docs/examples/fridge.ts'), join(cwd, 'fridge.ts'));
  const scripts = { start: `exec node '${join(ROOT, 'scripts/start.js')}'` };
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ type: 'module', scripts }));
  const bin = join(cwd, 'node_modules/.bin');
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, 'freshet'), `#!/bin/sh\nexec node '${CLI}' "$@"\n`, { mode: 0o755 });
  // Offline, so that npx can never fetch another package of our name.
  const env = usersEnv({ npm_config_offline: 'true', npm_config_yes: 'false' });
  return { cwd, env: { ...env, PATH: `${bin}:${env.PATH}` } };
}

it.each(allPages().filter(commandsOf))('the commands of %s work', async (page) => {
  const script = commandsOf(page)
    .replace(RUN_ELSEWHERE, '')
    .replace(MAY_NOT_END, () => `node '${join(ROOT, 'test/support/until-ready.js')}' `);
  const output = await shell(`${TERMINALS}\n${script}\nstop_run`, checkoutLookalike());
  expect(output).not.toMatch(/^\s+at .*:\d+:\d+\)?$/m);
  for (const text of PROMISED[page] ?? []) expect(output).toContain(text);
});

it("the manual's own examples compile", async () => {
  await shell('node_modules/.bin/tsc -p test/docs/tsconfig.examples.json', { cwd: ROOT });
});

it('every script and benchmark that the manual names exists', () => {
  const manual = allPages().map(read).join('\n');
  const named = (pattern) => [...new Set(manual.match(pattern))];
  const { scripts } = JSON.parse(read('package.json'));
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(named(/(?<=npm run (-s )?)[a-z]+/g)));
  const suites = named(/(?<=npm run bench -- )[a-z][a-z-]*/g);
  expect(suites.filter((suite) => !read('bench/main.ts').includes(`'${suite}'`))).toEqual([]);
});
