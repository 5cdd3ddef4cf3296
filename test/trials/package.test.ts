// Installs Freshet as users do. It works on a copy of the checkout, so the checkout is never rebuilt.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT, tempDir, until } from '../support/basics.js';
import { shell, usersEnv } from '../support/shell.js';

const env = usersEnv({
  npm_config_prefer_offline: 'true',
  // With no lock file, each install asks the registry about every package.
  npm_config_fetch_retries: '6',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  // npx must never fetch another package of our name.
  npm_config_yes: 'false',
});
const ANY_PORTS = '--port 0 --http 0';

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** What a clone would hold, with any changes that are not yet committed. */
function copyOfCheckout() {
  const copy = tempDir();
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const files = execFileSync('git', listing, { cwd: ROOT, encoding: 'utf8' }).split('\0');
  for (const file of files.filter((file) => file && existsSync(join(ROOT, file)))) {
    cpSync(join(ROOT, file), join(copy, file));
  }
  return copy;
}

/** Runs `command` until its status shows results, asks its dashboard for the page, and stops it. */
async function expectResults(command, cwd, topology) {
  const record = () => readJson(cwd, '.freshet/simulated', topology, 'run.json');
  const ended = shell(`${command} --simulate ${ANY_PORTS}`, { cwd, env });
  const status = async () => (await fetch(`${record().http}/api/status`)).json();
  await Promise.race([until(async () => (await status()).latency.count > 0), ended]);

  const { http, pid } = record();
  const page = await (await fetch(http)).text();
  const assets = page.match(/assets\/[\w/-]+\.\w+/g);
  expect(assets.length).toBeGreaterThan(3);
  for (const asset of assets) expect((await fetch(`${http}/${asset}`)).status, asset).toBe(200);
  process.kill(pid, 'SIGINT');
  expect(await ended).toContain(`${topology} took in`);
}

async function expectWorkingProject(cwd) {
  await shell('npx freshet init\nnpm install', { cwd, env });
  expect(await shell('npm test', { cwd, env })).toMatch(/2 passed/);
  await shell('npm run typecheck', { cwd, env });
  await expectResults('npm start --', cwd, 'home');
  await expectResults('npx freshet run stats', cwd, 'stats');
}

it('works when installed from a tarball, beside another rxjs', async () => {
  const [source, project] = [copyOfCheckout(), tempDir()];
  mkdirSync(join(source, 'dist/src'), { recursive: true });
  writeFileSync(join(source, 'dist/src/deleted.js'), '');
  writeFileSync(join(source, 'dist/src/index.js'), 'throw new Error("stale");');
  await shell('npm pack', { cwd: source, env });

  await shell(`npm install '${source}'/freshet-*.tgz`, { cwd: project, env });
  const installed = (path) => existsSync(join(project, 'node_modules/freshet', path));
  expect(['dist/src/deleted.js', 'dist/bench', 'dist/test', 'src', 'test'].filter(installed)).toEqual([]);
  await expectWorkingProject(project);

  // Without Freshet's types, this would pass as `any`.
  const topology = readFileSync(join(project, 'topology.ts'), 'utf8');
  writeFileSync(join(project, 'wrong.ts'), topology.replace(".pipe('parse', senmlParse())", ''));
  await expect(shell('npm run typecheck', { cwd: project, env })).rejects.toThrow(/wrong\.ts.*error TS/);

  await shell('npm install --save-exact rxjs@7.5.7', { cwd: project, env });
  expect(installed('node_modules/rxjs')).toBe(true);
  await shell('npm test', { cwd: project, env });
  await expectResults('npm start -- --nodes 1', project, 'home');
});

it('works when installed from a git URL', async () => {
  const [source, project] = [copyOfCheckout(), tempDir()];
  const commit = 'git -c user.name=Test -c user.email=test@example.invalid commit -qm Freshet';
  await shell(`git init -q\ngit add -A\n${commit}`, { cwd: source, env });
  await shell(`npm install 'git+file://${source}'`, { cwd: project, env });
  await expectWorkingProject(project);

  // A project elsewhere links the copy that made it, as it would a global one.
  const elsewhere = join(tempDir(), 'second project');
  await shell(`npx freshet init '${elsewhere}'`, { cwd: project, env });
  expect(await shell('npm install\nnpm run typecheck\nnpm test', { cwd: elsewhere, env })).toMatch(
    /2 passed/,
  );
});

it('a first start installs no dev tools, and a project that links the clone still gets its types', async () => {
  const [clone, project] = [copyOfCheckout(), tempDir()];
  const output = await shell(`npm start -- init '${project}'`, { cwd: clone, env });
  expect(output).toContain('Installing dependencies');
  expect(output).not.toContain('EBADENGINE');
  expect(existsSync(join(clone, 'node_modules/eslint'))).toBe(false);
  await shell('npm install\nnpm run typecheck', { cwd: project, env });
});

it('the lock file names no registry', () => {
  const { packages } = readJson(ROOT, 'package-lock.json');
  expect(Object.values(packages).filter(({ resolved }) => resolved)).toEqual([]);
});
