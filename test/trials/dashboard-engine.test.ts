import { spawnSync } from 'node:child_process';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startDashboard } from '../server/dashboard/serve-status.js';
import { fleet, HTML, node, status, task } from '../server/dashboard/statuses.js';
import { findProgram, lacks, tempFile, until } from '../support/basics.js';
import { useChromium } from '../support/browser.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';
import { startServe } from '../support/serve.js';

const TOPOLOGY = `
  import { topology } from 'freshet';
  import { distinctCount, fromMqtt, senmlParse, toMqtt } from 'freshet/operators';

  export default topology('watched', (t) => {
    const readings = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', senmlParse(), { on: 'edge' });
    readings.sink('readings', toMqtt(), { on: 'cloud' });
    readings
      .pipe('count', distinctCount({ of: 'value', precision: 8 }), { on: 'edge' })
      .sink('distinct', toMqtt({ batch: true }), { on: 'edge' });
  });
`;

/** No process fits under this threshold, so `edge` spares what memory it can: it counts with a sketch. */
const CLUSTER = { nodes: [{ id: 'edge', ramThreshold: 0.001, cpuThreshold: 100 }, { id: 'cloud' }] };

describe.skipIf(lacks('chromium', 'promtool'))('in Chromium', () => {
  const open = useChromium();

  async function serve(status, more) {
    const options = { host: '127.0.0.1', port: 0, portWasAsked: true, log: console.error };
    const dashboard = await startDashboard({ ...options, status, ...more });
    onTestFinished(dashboard.close);
    return dashboard;
  }

  async function watch(flags = []) {
    const run = await startRun(tempFile('watched.ts', TOPOLOGY), flags);
    return { run, ...(await open(run.httpUrl)), sensor: await outsideClient(run.brokerUrl) };
  }

  test('a run shows its results, bad input, and a death and recovery', async () => {
    const { run, page, shows, view, sensor } = await watch();
    await shows('#notice', 'No input yet');

    await sensor.publish(`sensors/${HTML}`, { heat: 21.5 });
    await sensor.publish('sensors/broken', `{${HTML}`);
    await shows('#results .lines', `sensors/${HTML}21.5`);
    await shows('#results canvas');
    await view('Dead letters');
    await page.locator('.group a[aria-expanded]').click();
    await shows('.letters code', HTML);
    expect(await page.locator('main img').count()).toBe(0);
    await view('Overview');

    await run.signalNode('cloud', 'SIGKILL');
    await shows('#timeline', /node cloud is up.*node cloud is down/);
    await sensor.publish('sensors/attic', { heat: 33.25 });
    await shows('#results .lines', 'sensors/attic33.25');
    await shows('#state', 'Running');
  });

  test("a server lists its topologies, and shows each one's page, also once it is stopped", async () => {
    const server = await startServe(['--nodes', '1']);
    await server.verb('deploy', 'smooth', '--ready-within', '90');
    const { page, shows } = await open(server.httpUrl);
    await page.getByRole('link', { name: 'smooth' }).click();
    await shows('#notice', 'No input yet');
    await server.verb('stop');
    await shows('#notice', 'the topology is not running');
  });

  test('a run shows a switch, and its end', async () => {
    const { run, shows, view, sensor } = await watch(['--cluster', tempFile('cluster.json', CLUSTER)]);
    await sensor.publish(
      'sensors/many',
      Array.from({ length: 2_000 }, (_, v) => ({ n: 'level', v })),
    );
    await shows('#timeline', /switch.*from exact to sketch: \w/);
    await shows('#graph .detail', 'sketch');

    const input = await (await fetch(`${run.httpUrl}/metrics`)).text();
    expect(input).toMatch(/^freshet_task_info\{task="count#0".*implementation="sketch"/m);
    const checked = spawnSync(findProgram('promtool'), ['check', 'metrics'], { input, encoding: 'utf8' });
    expect(checked).toMatchObject({ status: 0, stderr: '' });

    await run.stop();
    await shows('#notice', 'The run has ended');
    await view('Engine');
    await shows('#tasks', 'count#0');
  });

  test('a fleet with a dead gateway fits a phone, and answers to the keyboard', async () => {
    const given = { ...fleet(), ready: false };
    given.nodes[20] = node('gateway-20', { state: 'down' });
    const credentials = { username: 'me', password: 'secret' };
    const { url } = await serve(() => given, { credentials });
    const phone = {
      viewport: { width: 360, height: 740 },
      colorScheme: 'dark',
      httpCredentials: credentials,
    };
    const { page, shows, view } = await open(url, phone);

    await shows('#notice', 'node gateway-20 is down');
    await shows('#graph .place.down', 'gateway-20');
    await view('Engine');
    await shows('#nodes article:first-child', 'gateway-20');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    expect(await page.locator('#tasks tr').count()).toBe(204);

    await page.getByRole('button', { name: 'Pause page' }).press('Enter');
    await shows('#state', 'Page paused');
    await page.getByRole('searchbox').pressSequentially('kalman gateway-7');
    await until(async () => (await page.locator('#tasks tr').count()) === 1);
  });

  test('the page carries on with the next run at its address', async () => {
    let given = status();
    const { shows, view } = await open((await serve(() => given)).url);
    await shows('#graph .bottleneck', 'count ×2');
    await view('Engine');
    await shows('#journey', 'edge → cloud');
    await view('Overview');

    given = status({ topology: HTML, startedAt: given.time, tasks: [task(`${HTML}#0`, null)], edges: [] });
    await shows('h1', HTML);
    await shows('#graph .place', 'no node');
  });
});
