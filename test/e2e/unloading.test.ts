// These run the built code in a process of its own, where modules are Node's and garbage can be collected on demand.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { bundleFile } from '../../src/api/bundle.js';
import { decodeJobGraph, encodeJobGraph } from '../../src/api/job-graph.js';
import { describeBundle } from '../../src/server/user-code/describe.js';
import { simulateInChild } from '../../src/server/user-code/simulator.js';
import { tempDir } from '../support/basics.js';
import { embedded } from '../support/in-process/embedded.js';
import { outsideClient } from '../support/mqtt-client.js';

async function bundleOf(top) {
  const file = join(tempDir(), 'main.ts');
  writeFileSync(
    file,
    `${top}
    import { defineOperator, defineSink, defineSource, topology } from 'freshet';
    import { scan } from 'rxjs';
    const simulate = { rate: 50, start: () => () => ({ topic: 'in/a', payload: Buffer.from(String(process.pid)) }) };
    export default topology(process.env.TOPOLOGY_NAME ?? 'mine', (t) => t.source('in', defineSource('s', { open() {} }))
      .keyBy((value) => value.sensor).pipe('sum', defineOperator('o', { implementations: { only: () => scan((sum) => sum + 1, 0) } }))
      .sink('out', defineSink('k', { open() {}, timeoutMs: Infinity })), { simulate });`,
  );
  return (await bundleFile(file)).bundle;
}

it('an unloaded bundle is collected, its timers end, and it shares nothing with the next', async () => {
  const bundle = await bundleOf(`
    import { setInterval as every } from 'node:timers';
    import { setTimeout as sleep } from 'node:timers/promises';
    const own = { ticks: 0 };
    globalThis.loaded.push(new WeakRef(own));
    setInterval(() => own.ticks++, 1);
    every(() => own.ticks++, 1);
    setTimeout(() => own.ticks++, 3_600_000);
    (async () => { for (;;) own.ticks += await sleep(1, 1); })();`);
  const script = `
    import { setTimeout as sleep } from 'node:timers/promises';
    import { loadBundle, unloadBundle } from '${pathToFileURL('dist/src/api/bundle.js').href}';
    globalThis.loaded = [];
    const bundles = [1, 2, 3].map(() => ({ ...JSON.parse(process.argv[1]), findings: {} }));
    for (const bundle of [...bundles, bundles[0]]) await loadBundle(bundle).then(() => {});
    const alive = () => loaded.map((own) => !!own.deref());
    async function collectUntil(count) {
      while (alive().filter(Boolean).length > count) await sleep(10).then(() => gc());
      console.log(JSON.stringify(alive()));
    }
    unloadBundle(bundles[0]);
    unloadBundle(bundles[2]);
    await collectUntil(1);
    unloadBundle(bundles[1]);
    await collectUntil(0);`;
  const flags = ['--expose-gc', '--input-type=module', '--eval', script, JSON.stringify(bundle)];
  // The process ends only if no timer is left.
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 25_000 });
  expect(stdout).toBe('[false,true,false]\n[false,false,false]\n');
});

describe('a server that keeps out of a topology’s code', () => {
  it('gets its graph, whatever the code leaves running, and runs its simulator', async (test) => {
    process.env.TOPOLOGY_NAME = 'from-env';
    test.onTestFinished(() => void delete process.env.TOPOLOGY_NAME);
    const printed = [];
    const top = `console.log('hello'); process.send?.('ready'); setInterval(() => {}, 1);`;
    const described = await describeBundle(await bundleOf(top), { print: (line) => printed.push(line) });
    const { topology, bundle } = described;
    expect(topology.name).toBe('from-env');
    expect(topology.steps[1]).toMatchObject({
      inputs: [{ keyOf: 'keyBy' }],
      operator: { state: {} },
      pipe: 'scan',
    });
    expect(topology.keyFingerprints).toEqual([['sum', expect.stringContaining('value.sensor')]]);
    expect(Object.keys(bundle.findings)).toEqual(['sum']);
    expect(decodeJobGraph(encodeJobGraph(topology))).toEqual(topology);
    expect(() => decodeJobGraph(encodeJobGraph({ ...topology, format: 2 }))).toThrow('needs a newer Freshet');

    const { url } = await embedded();
    const reader = await outsideClient(url, 'simulated/in/a');
    const stop = new AbortController();
    const simulating = simulateInChild(bundle, { broker: { urls: [url] }, log() {}, signal: stop.signal });
    await reader.received(1).finally(() => stop.abort());
    await simulating;
    expect(() => process.kill(Number(reader.texts()[0]), 0)).toThrow('ESRCH');
    expect(printed).toEqual(['hello']);
  });

  it.each([
    ['for (;;);', /did not load within 0.5 s/, 500],
    ['process.exit(3);', /ended its process, with exit status 3/],
    [`\nthrow new Error('no');`, /main\.ts:2:\d+: no/],
  ])('refuses a top level with %j', async (top, message, timeLimitMs) => {
    await expect(describeBundle(await bundleOf(top), { timeLimitMs })).rejects.toThrow(message);
  });
});
