import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { bundleFile } from '../../src/api/bundle.js';
import { startProfiling } from '../../src/worker/profiling/index.js';
import { tempDir, tempFile } from '../support/basics.js';
import { freshet } from '../support/cli.js';

/** `half` keeps every other message. Each process that builds it, and any that runs `send`, leaves a line in `trace`. */
function fixture({ simulator = true, twice = '(text) => text + text' } = {}) {
  const trace = join(tempDir(), 'trace');
  const file = tempFile(
    'texts.ts',
    `import { appendFileSync } from 'node:fs';
    import { defineOperator, topology } from 'freshet';
    import { fromMqtt, toMqtt } from 'freshet/operators';
    import { filter, map } from 'rxjs';
    const note = (line) => appendFileSync(${JSON.stringify(trace)}, line + '\\n');
    const twice = ${twice};
    const simulate = { rate: 10, start: () => () => ({ topic: 'texts/a', payload: Buffer.from('abc') }) };
    export default topology('texts', (t) => t
      .source('in', fromMqtt('texts/#'))
      .pipe('text', map(({ payload }) => Buffer.from(payload).toString()))
      .pipe('half', defineOperator('half', { implementations: {
        only: { load: async () => note(process.pid), build: () => filter((_, n) => n % 2 === 0) } } }))
      .pipe('twice', defineOperator('twice', { implementations: {
        missing: { load: () => Promise.reject(new Error('no such library')), build: () => map(twice) },
        now: () => map(twice),
        later: (ctx) => ctx.async(async (text) => twice(text)),
      } }))
      .pipe('send', defineOperator('send', { effects: true, implementations: { post: () => map(() => note('sent')) } }))
      .sink('out', toMqtt()), ${simulator ? '{ simulate }' : '{}'});`,
  );
  return { file, traced: () => (existsSync(trace) ? readFileSync(trace, 'utf8').trim().split('\n') : []) };
}

async function quickPass(file, dataDir, deviceType = 'pi') {
  const warnings = [];
  const { bundle } = await bundleFile(file);
  const { findings, done } = startProfiling({
    bundle,
    dataDir,
    deviceType,
    warn: (text) => warnings.push(text),
  });
  await done;
  return { steps: findings.steps, warnings };
}

describe('the quick pass', () => {
  it('is made once for nodes that share a folder, and again for another device, a damaged file or new code', async () => {
    const [{ file, traced }, dataDir] = [fixture(), tempDir()];
    const [first, second] = await Promise.all([quickPass(file, dataDir), quickPass(file, dataDir)]);
    expect(second).toEqual(first);
    expect([...first.steps.get('twice').keys()]).toEqual(['now', 'later']);
    expect(first.warnings).toEqual([expect.stringMatching(/"missing" was not measured: no such library/)]);
    expect(await quickPass(file, dataDir)).toEqual(first);
    expect(traced()).toEqual([expect.not.stringMatching(`^${process.pid}$`)]);

    await quickPass(file, dataDir, 'nuc');
    writeFileSync(join(dataDir, 'profiles/pi/texts/profile.json'), '{"version": 1, "fi');
    await quickPass(file, dataDir);
    writeFileSync(file, readFileSync(file, 'utf8').replace('text + text', 'text + text + text'));
    expect((await quickPass(file, dataDir)).steps.get('twice').get('now').outputBytes).toBe(9);
    expect(traced()).toHaveLength(4);
  });

  it('survives an operator that ends its process', async () => {
    const { steps, warnings } = await quickPass(fixture({ twice: '() => process.exit(7)' }).file, tempDir());
    expect([...steps.keys()]).toEqual(['text', 'half']);
    expect(warnings.at(-1)).toBe('measuring stopped: its process ended with 7');
  });
});

describe('freshet profile', () => {
  it("measures on the user's samples, runs no effects, and a run then uses the result", async () => {
    const [{ file, traced }, dataDir] = [fixture({ simulator: false }), tempDir()];
    const samples = tempFile('samples.txt', 'hello\n\nworld\n');
    const { code, stdout, stderr } = await freshet([
      'profile',
      file,
      '--samples',
      samples,
      '--data-dir',
      dataDir,
      '--json',
    ]);
    expect([code, stderr]).toEqual([0, expect.stringContaining('no such library')]);
    const { profiles, unmeasured, deviceType } = JSON.parse(stdout);
    expect(profiles).toMatchObject([
      { step: 'text', selectivity: 1, outputBytes: 5 },
      { step: 'half', selectivity: 0.5 },
      { step: 'twice', implementation: 'now', inputBytes: 5, outputBytes: 10 },
      { step: 'twice', implementation: 'later', inputBytes: 5, outputBytes: 10 },
    ]);
    expect(unmeasured).toEqual(['send']);
    expect(traced()).not.toContain('sent');
    expect(profiles[3]).toMatchObject(
      (await quickPass(file, dataDir, deviceType)).steps.get('twice').get('later'),
    );

    writeFileSync(file, readFileSync(file, 'utf8').replace('n % 2', 'n % 3'));
    expect((await quickPass(file, dataDir, deviceType)).warnings).toEqual([
      expect.stringContaining('has changed'),
    ]);
  });

  it.each([
    [[], 2, 'texts has no simulator: give files of its input with --samples'],
    [
      ['--samples', 'LICENSE', '--topic', 'other/a'],
      1,
      'nothing was measured: no source reads the topic of the samples',
    ],
  ])('refuses %j', async (flags, code, message) => {
    const args = ['profile', fixture({ simulator: false }).file, '--data-dir', tempDir(), ...flags];
    expect(await freshet(args)).toEqual({ code, stdout: '', stderr: `freshet: ${message}\n` });
  });
});
