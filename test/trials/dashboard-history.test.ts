// The history and the reasons for decisions, on real runs and in a real Chromium.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { useChromium } from '../support/browser.js';
import { freshet } from '../support/cli.js';
import { outsideClient } from '../support/mqtt-client.js';
import { NumberedClient } from '../support/numbered.js';
import { startRun } from '../support/run.js';
import { startServe } from '../support/serve.js';

const historyAt = async (url, query = '') => (await fetch(`${url}/api/history?${query}`)).json();

describe.skipIf(lacks('chromium'))('in Chromium', () => {
  const open = useChromium();

  test("a reload shows a node's death, a move shows its outcome, and a slow sensor keeps its latency", async () => {
    const cluster = tempFile('cluster.json', { nodes: [{ id: 'edge' }, { id: 'cloud' }] });
    const placement = tempFile('placement.json', { kalman: 'edge' });
    const run = await startRun('smooth', ['--cluster', cluster, '--placement', placement]);
    const client = await NumberedClient.connect(run.brokerUrl);
    client.start({ rate: 50 });
    const { page, shows, view, checkLayout } = await open(run.httpUrl);
    await shows('#latency .keys', /median \d/);

    // Readings wait for the node's next process, which makes the spike.
    const killedAt = Date.now();
    await run.signalNode('cloud', 'SIGKILL');
    await run.until(
      ({ ready, events }) => ready && events.some(({ message }) => message === 'node cloud is up'),
    );
    writeFileSync(placement, JSON.stringify({ kalman: 'cloud' }));
    const move = await until(async () =>
      (await historyAt(run.httpUrl)).events.findLast(({ decision }) => decision?.effects[0].measured),
    );
    expect(move).toMatchObject({
      kind: 'move',
      message: expect.stringContaining('kalman#0 from edge to cloud'),
    });
    expect(move.decision.effects).toMatchObject([{ metric: 'latency', subject: 'smoothed' }]);
    const to = Date.now() - 2_000;
    const { points, events } = await historyAt(run.httpUrl, `to=${to}`);
    const [down, up] = ['down', 'up'].map((state) =>
      events.find(({ message }) => message.startsWith(`node cloud is ${state}`)),
    );
    const spike = points.reduce((most, point) => (point.latency.max > most.latency.max ? point : most));
    expect(points[0].time).toBeLessThan(killedAt);
    expect(spike.latency.max).toBeGreaterThan((up.time - down.time) / 2);

    await page.goto(`${run.httpUrl}/#until=${to}`);
    await page.reload();
    await page.getByRole('link', { name: 'History' }).press('Enter');
    const at = new Date(spike.time).toLocaleTimeString('en-GB');
    await shows('#latency .note', new RegExp(`Highest latency: [\\d.]+ m?s, at .*${at}`));
    await shows('#timeline', /node cloud is up.*node cloud is down/);
    await shows('#timeline .grounds', /input of kalman#0 [\d.]+\/s/);
    await shows('#timeline .effects', /Median latency of smoothed([\d.]+ [mµ]?s){3}/);
    // Only the mark of a failure is drawn in this red.
    await page.waitForFunction(`{
      const canvas = document.querySelector('#latency canvas');
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      new Uint32Array(data.buffer).includes(0xff2f2fbf);
    }`);
    await checkLayout('history');
    await page.getByRole('link', { name: '1 week' }).press('Enter');
    await shows('#latency .keys', /slowest \d/);
    await page.getByRole('link', { name: 'Earlier' }).press('Enter');
    await shows('#latency .note', 'Nothing ran in this time');

    await client.finish();
    await run.until(({ recentLatency }) => recentLatency.count === 0);
    await page.reload();
    await view('Overview');
    await shows('#figures', /Median latency[\d.]+ [mµ]?sp99 [\d.]+ [mµ]?s, when last seen/);
    await shows('#latency .keys', /median \d/);
    await checkLayout('history-overview');
  });
});

test("a server's history outlasts a deploy, a kill and a backup, and goes with the topology's data", async () => {
  let server = await startServe(['--nodes', '1']);
  const urlOf = () => `${server.httpUrl}/topologies/smooth`;
  await server.verb('deploy', 'smooth', '--ready-within', '90');
  const sensor = await outsideClient(server.brokerUrl);
  await sensor.publish('sensors/a', { heat: 1 });
  const point = await until(async () =>
    (await historyAt(urlOf())).points.find(({ outputRate }) => outputRate > 0),
  );
  await server.verb('deploy', 'smooth', '--ready-within', '90');

  for (const [query, cause] of [
    ['from=yesterday', 'from must be a time in ms'],
    ['from=5&to=4', 'from must not be after to'],
    ['to=-1', 'to must be a time in ms'],
    ['step=1500', 'step must be whole minutes'],
  ]) {
    const response = await fetch(`${urlOf()}/api/history?${query}`);
    expect([response.status, await response.text()]).toEqual([400, expect.stringContaining(cause)]);
  }

  const [archive, restored] = [join(tempDir(), 'backup.tgz'), join(tempDir(), 'data')];
  await server.verb('backup', '--out', archive);
  await freshet(['restore', archive, '--data-dir', restored]);
  process.kill(server.pid, 'SIGKILL');
  await server.exited;
  for (const dataDir of [server.dataDir, restored]) {
    server = await startServe(['--nodes', '1'], { dataDir });
    const { points, events } = await historyAt(urlOf(), `from=0&to=${Date.now()}`);
    expect(points).toContainEqual(point);
    expect(events.filter(({ kind }) => kind === 'deploy').length).toBeGreaterThanOrEqual(2);
  }
  await server.verb('remove', 'smooth', '--delete-data');
  await server.stop();
  expect(existsSync(join(restored, 'smooth'))).toBe(false);
});
