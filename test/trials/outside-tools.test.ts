import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { lacks, shared, tempDir, until } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { expectedOf } from '../support/riotbench.js';
import { patientCluster, startRun } from '../support/run.js';

const SMOOTHED = 'freshet/smooth/out/smoothed';

describe.skipIf(lacks('mosquitto', 'mosquitto_pub', 'shared'))('with outside tools and data', () => {
  test('smooth gives the same values with one node, with three, and on Mosquitto', async () => {
    async function smoothed(args) {
      const run = await startRun('smooth', args);
      const client = await outsideClient(run.brokerUrl, [SMOOTHED]);
      const reading = (i) => client.publish(`sensors/${i % 7}`, [{ n: 'level', t: 1e9 + i, v: Math.sin(i) }]);
      await Promise.all(Array.from({ length: 200 }, (_, i) => reading(i)));
      // A recovery may repeat a result, with the same id.
      const results = () => [...new Map(client.json().map((result) => [result.id, result])).values()];
      await until(() => results().length >= 200);
      await run.stop();
      return results().map((result) => ({ ...result, id: typeof result.id }));
    }
    const alone = await smoothed(['--nodes', '1']);
    expect(new Set(alone.map(({ value }) => value)).size).toBe(200);
    expect(await smoothed([])).toEqual(alone);
    expect(await smoothed(['--broker', (await startMosquitto()).url])).toEqual(alone);
  });

  test('stats takes a fed file and mosquitto_pub, and open turns its archive into charts', async () => {
    const run = await startRun('topologies/stats.ts', patientCluster());
    const out = (name) => `freshet/stats/out/${name}`;
    const client = await outsideClient(
      run.brokerUrl,
      ['distinct', 'average', 'forecast', 'archive'].map(out),
    );
    const { file, distinctSensorIds } = expectedOf('SYS');
    const dataDir = ['--data-dir', run.dataDir];
    const fed = await freshet(['feed', shared(file), '--loop', '3', '--rate', '5000', ...dataDir]);
    expect(fed.code).toBe(0);
    const counts = () => client.json(out('distinct')).flat();
    await until(() => counts().length >= 3_000);
    expect(Math.abs(counts().at(-1).value / distinctSensorIds - 1)).toBeLessThan(0.05);

    const port = new URL(run.brokerUrl).port;
    const publish = ['-h', '127.0.0.1', '-p', port, '-t', 'sensors/mine', '-m', '21.5', '--repeat', '11'];
    execFileSync('mosquitto_pub', publish);
    const mine = (name) =>
      client
        .json(out(name))
        .flat()
        .find(({ sensor }) => sensor === 'sensors/mine');
    expect(await until(() => mine('average'))).toMatchObject({ id: expect.any(String), value: 21.5 });
    expect((await until(() => mine('forecast'))).values).toHaveLength(10);

    const { tasks, nodes } = await run.ready();
    expect(new Set(tasks.map(({ node }) => nodes.find(({ id }) => id === node).pid)).size).toBeGreaterThan(1);

    const [archive] = await client.received(1, out('archive'));
    const opened = await freshet(['open', String(archive.payload), '--out', tempDir(), '--json', ...dataDir]);
    const charts = jsonLines(opened.stdout).map(({ path }) => readFileSync(path, 'utf8'));
    expect(charts.length).toBeGreaterThan(0);
    for (const chart of charts) expect(chart).toMatch(/<svg[^]*<\/svg>/);
  });
});
