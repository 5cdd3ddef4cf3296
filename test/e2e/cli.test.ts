import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { checkNpmFlags } from '../../dist/src/cli/arguments.js';
import { programWith, VERBS } from '../../dist/src/cli/program.js';
import { ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { startRun } from '../support/run.js';
import { shell, usersEnv } from '../support/shell.js';

const program = await programWith(VERBS);

const topologyOf = (steps) => `
  import { topology } from 'freshet';
  import { annotate, kalman, ticks, toMqtt } from 'freshet/operators';
  import { map } from 'rxjs';
  export default topology('mine', (t) => t.source('ticks', ticks({ everyMs: 20 }))${steps});`;

describe('usage', () => {
  it('lists every verb, and explains every flag', async () => {
    const { code, stdout } = await freshet(['--help']);
    expect(code).toBe(0);
    const files = readdirSync(join(ROOT, 'src/cli/verbs'));
    for (const file of files)
      expect(stdout).toMatch(new RegExp(`^  ${file.replace('.ts', '')} .* [A-Z]`, 'm'));
    const entries = program.commands.flatMap((verb) => [...verb.registeredArguments, ...verb.options]);
    expect(entries.filter(({ description }) => !description)).toEqual([]);
  });

  it.concurrent.each([
    ['run --help', 0, /--simulate +run on simulated/],
    ['chekc stats', 2, /Did you mean check\?/],
    ['run stats --simulat', 2, /Did you mean --simulate\?/],
    ['run', 2, /missing required argument 'file'/],
    ['run stats --nodes two', 2, /Give a number from 1 to/],
    ['missing.ts', 1, /^freshet: there is no file missing.ts; the shipped topologies are .*stats.*\n$/],
  ])('`%s` exits with %i', async (args, status, message) => {
    const { code, stdout, stderr } = await freshet(args.split(' '));
    expect(status ? stderr : stdout).toMatch(message);
    expect(code).toBe(status);
  });
});

describe('a flag that npm swallows', () => {
  it('gets the command as it should be typed', async () => {
    const { error, stderr } = await new Promise((resolve) =>
      execFile(
        'npm',
        ['start', '-s', 'run', 'missing.ts', '--simulate'],
        { cwd: ROOT, env: usersEnv() },
        (error, _, stderr) => resolve({ error, stderr }),
      ),
    );
    expect(stderr).toContain('npm start -- run missing.ts --simulate');
    expect(error.code).toBe(2);
  });

  it('is noticed, unless npm takes it for one of its own', async () => {
    const npmsOwn = ['--ca', '--cert', '--http', '--svg', '--to'];
    const all = new Set(program.commands.flatMap(({ options }) => options.map(({ long }) => long)));
    const flags = [...all].filter((flag) => !npmsOwn.includes(flag));
    const cwd = tempDir();
    const start = "node -p 'JSON.stringify(process.env)' > env.json";
    writeFileSync(join(cwd, 'package.json'), JSON.stringify({ scripts: { start } }));
    await shell(`npm start -s ${flags.map((flag) => `${flag}=x`).join(' ')}`, { cwd });
    const env = JSON.parse(readFileSync(join(cwd, 'env.json'), 'utf8'));
    expect(() => checkNpmFlags(program, [], env)).toThrow(`npm kept ${flags.join(' ')} for itself`);
  });
});

it.each([
  ['SIGTERM', [0, null]],
  ['SIGKILL', [null, 'SIGKILL']],
])('%s to `npm start` alone ends the run cleanly', async (signal, ending) => {
  const flags = ['--nodes', '1', '--port', '0', '--http', '0', '--data-dir', tempDir()];
  const npm = spawn('npm', ['start', '-s', '--', 'run', 'smooth', ...flags], {
    cwd: ROOT,
    env: usersEnv(),
    detached: true,
  });
  let [stdout, isOver] = ['', false];
  onTestFinished(() => void (isOver || process.kill(-npm.pid, 'SIGKILL')));
  npm.stdout.on('data', (chunk) => (stdout += chunk));
  await until(() => stdout.includes('Ready.'));

  npm.kill(signal);
  // The pipes close only when the run has ended too.
  expect(await once(npm, 'close')).toEqual(ending);
  isOver = true;
  expect(stdout).toContain('End-to-end latency');
});

describe('init', () => {
  it('adds what a project lacks, and changes nothing that it has', async () => {
    const cwd = tempDir();
    const read = (name) => readFileSync(join(cwd, name), 'utf8');
    const before = { name: 'mine', scripts: { start: 'node old.js' }, devDependencies: { rxjs: '7.8.1' } };
    writeFileSync(join(cwd, 'package.json'), JSON.stringify(before, null, '\t'));
    writeFileSync(join(cwd, 'topology.ts'), '// mine');

    const init = async () => JSON.parse((await freshet(['init', '--json'], { cwd })).stdout).files;
    expect(await init()).toMatchObject({
      'package.json': 'extended',
      'topology.ts': 'kept',
      '.gitignore': 'created',
    });
    expect(read('topology.ts')).toBe('// mine');
    expect(read('package.json')).toContain('\n\t"name"');
    const after = JSON.parse(read('package.json'));
    expect(after).toMatchObject({ ...before, scripts: { ...before.scripts, test: 'vitest run' } });
    expect(Object.keys(after.dependencies)).toEqual(['freshet']);
    expect(new Set(Object.values(await init()))).toEqual(new Set(['kept']));
  });

  it('makes nothing beside a package.json that it cannot read', async () => {
    const cwd = tempDir();
    writeFileSync(join(cwd, 'package.json'), '{ "scripts": [] }');
    const { code, stderr } = await freshet(['init'], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^freshet: package.json: scripts: .*\n$/)]);
    expect(readdirSync(cwd)).toEqual(['package.json']);
  });
});

describe('check', () => {
  it('passes a good topology, and starts nothing', async () => {
    const cwd = tempDir();
    const { code, stdout } = await freshet(['check', 'stats', '--json'], { cwd });
    expect([code, JSON.parse(stdout)]).toMatchObject([0, { valid: true, topology: 'stats' }]);
    expect(readdirSync(cwd)).toEqual([]);
  });

  it.each([
    [".pipe('smooth', kalman({ sensorNoise: -1 })).sink('out', toMqtt())", /step "smooth".*sensorNoise/],
    [".pipe('rooms', annotate({ table: 'id,room' })).sink('out', toMqtt())", /step "rooms".*it has no rows/],
    [".sink('out', toMqtt(), { on: 'moon' })", /step "out": no node has the tag "moon"/],
    ['.sink(', /mine\.ts:5:\d+: /],
  ])('names the fault in %s', async (steps, fault) => {
    const { code, stderr } = await freshet(['check', tempFile('mine.ts', topologyOf(steps))]);
    expect([code, stderr.trim().split('\n')]).toEqual([1, [expect.stringMatching(fault)]]);
  });

  it('warns of a loop through the broker, as run does', async () => {
    const file = tempFile(
      'loop.ts',
      `import { topology } from 'freshet';
      import { fromMqtt, toMqtt } from 'freshet/operators';
      export default topology('loop', (t) => t.source('in', fromMqtt('a/#')).sink('out', toMqtt({ topic: 'a/b' })));`,
    );
    const warning = /warn: step "out" can publish to a\/b.*"exclude"/;
    expect(await freshet(['check', file])).toMatchObject({ code: 0, stderr: expect.stringMatching(warning) });
    const run = await startRun(file, ['--nodes', '1']);
    await until(() => warning.test(run.stderr));
  });
});

it('an edit to the cluster file replaces a node, with no new deployment', async () => {
  const clusterOf = (...ids) => JSON.stringify({ nodes: ids.map((id) => ({ id })) });
  const cluster = tempFile('cluster.json', clusterOf('edge', 'old'));
  const file = tempFile(
    'mine.ts',
    topologyOf(".sink('out', toMqtt())").replace('20 })', "20 }), { on: 'edge' }"),
  );
  const run = await startRun(file, ['--cluster', cluster]);
  const nodesUp = ({ nodes }) => nodes.flatMap(({ id, state }) => (state === 'up' ? id : []));

  writeFileSync(cluster, clusterOf('edge', 'new'));
  await run.until((status) => status.ready && nodesUp(status).join() === 'edge,new');
  expect(await run.stop()).toBe(0);
  expect(run.stdout.match(/Plan for mine/g)).toHaveLength(1);
});

it('--watch outlives a broken save, and deploys the next good one', async () => {
  const saying = (word) => topologyOf(`.pipe('say', map(() => '${word}')).sink('out', toMqtt())`);
  const says = (word) => (status) => status.sinks[0]?.latest.includes(word);
  const file = tempFile('mine.ts', saying('first'));
  const run = await startRun(file, ['--watch', '--nodes', '1']);
  await run.until(says('first'));

  writeFileSync(file, 'export default (');
  await until(() => run.stderr.includes('the version before goes on running'));
  expect((await run.status()).ready).toBe(true);

  writeFileSync(file, saying('second'));
  await run.until(says('second'));
  expect(await run.stop()).toBe(0);
});
