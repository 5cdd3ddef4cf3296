// The dashboard in a real browser, on real runs: trouble, the login, and a server's topologies.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { tasmota, zigbee } from '../../examples/cold-room/simulator.js';
import { HTML } from '../server/dashboard/statuses.js';
import { freePort, lacks, ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { useChromium } from '../support/browser.js';
import { onCleanup } from '../support/cleanup.js';
import { startInfluxdb } from '../support/influxdb.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { recordingServer } from '../support/recording-server.js';
import { patientCluster, spawnRun } from '../support/run.js';
import { startServe } from '../support/serve.js';
import { shell } from '../support/shell.js';

const COLD_ROOM = 'examples/cold-room/topology.ts';

const PRESSURE = `
  import { topology } from 'freshet';
  import { fromMqtt, senmlParse, threshold, toMqtt } from 'freshet/operators';

  export default topology('pressure', (t) => {
    t.source('sensors', fromMqtt('plant/#'))
      .pipe('parse', senmlParse())
      .keyBy((reading) => reading.sensor)
      .pipe('high', threshold({ above: 1000 }), { parallelism: 2 })
      .sink('alerts', toMqtt({ topic: 'alerts' }));
  });
`;

describe.skipIf(lacks('chromium'))('in Chromium', { timeout: 400_000 }, () => {
  const open = useChromium();

  test.skipIf(lacks('influxd') || lacksPostgres())(
    "the cold room's alerts and outages are at the top, through a reload, a restart and a new password",
    async () => {
      const [postgres, influx] = await Promise.all([
        startPostgres(),
        startInfluxdb({ database: 'cold_room' }),
      ]);
      await postgres.query(readFileSync(join(ROOT, 'examples/cold-room/schema.sql'), 'utf8'));
      let webhookStatus = 503;
      const webhook = await recordingServer(() => ({ status: webhookStatus }));
      await Promise.all([postgres.stop(), influx.stop()]);

      const [dataDir, port, http] = [tempDir(), await freePort(), await freePort()];
      const url = `http://127.0.0.1:${http}`;
      const login = { username: 'ops', password: 'first' };
      async function start() {
        const env = {
          ...{ POSTGRES_URL: postgres.url, INFLUX_URL: influx.url, WEBHOOK_URL: webhook.url },
          ...{ HOLD_MS: '500', WINDOW_MS: '1000' },
          ...{ FRESHET_HTTP_USERNAME: login.username, FRESHET_HTTP_PASSWORD: login.password },
        };
        const flags = ['--nodes', '1', '--port', `${port}`, '--http', `${http}`];
        const run = spawnRun(COLD_ROOM, flags, { dataDir, env });
        await until(() => fetch(url).then(Boolean, () => false));
        return run;
      }
      const run = await start();
      let prompts = 0;
      const { page, shows, view, checkLayout } = await open(url, { onPrompt: () => (prompts++, login) });
      expect(prompts).toBe(1);

      await shows('#notice', 'No input yet');
      await checkLayout('empty');
      await shell(await page.locator('#notice pre').innerText(), { cwd: ROOT });
      await shows('#notice', '“rooms” has filtered out, dropped or rejected all of its input');

      const probes = await outsideClient(`mqtt://127.0.0.1:${port}`);
      const publish = ({ topic, payload }) => probes.publish(topic, payload);
      await publish(zigbee('dairy-door', 10));
      await publish(tasmota('meat-probe', 9.5, Date.now(), 'UTC'));
      await shows('#alerts li', 'dairy-door: raised, 10 °C');
      await publish(zigbee('dairy-door', 11.4));
      async function showsBothAlerts() {
        await shows('#alerts li', /dairy-door: raised, 11\.4 °C.*room dairy/);
        await shows('#alerts li', 'meat-probe: raised, 9.5 °C');
        await shows('#top[data-tone=bad] #state', '2 alerts');
        await shows('#graph .box.bad', /warm.*2 alerts/);
      }
      await showsBothAlerts();

      const sinks = { postgres: 'ECONNREFUSED', influx: 'ECONNREFUSED', webhook: '503' };
      for (const [sink, cause] of Object.entries(sinks)) {
        await shows('#findings .bad', new RegExp(`Failing${sink} .*${cause}`));
        await shows('#graph .box.bad', new RegExp(`^${sink}.*failing`));
      }
      await shows('#state', 'Failing');
      await shows('#results article', /^postgres.*failing.*ECONNREFUSED/);
      await shows('#results article', /^siren.*dairy-door: raised, 10 °C/);
      expect(await page.locator('#graph .box', { hasText: 'failing' }).count()).toBe(3);
      await checkLayout('failing');

      webhookStatus = 200;
      await Promise.all([postgres.start(), influx.start()]);
      await page.getByRole('link', { name: /^postgres on/ }).press('Enter');
      await shows('#step', /postgres.*toPostgres.*From for-postgres/);
      await shows('main:focus');
      await shows('#step .state', 'recovered');
      await checkLayout('step');
      await page.goBack();
      await page.reload();
      for (const sink of Object.keys(sinks)) {
        await shows('#findings .good', `Recovered${sink} works again`);
        await shows('#graph .box.good', new RegExp(`^${sink}.*recovered`));
      }
      expect(await postgres.query('SELECT * FROM room_temperature')).not.toEqual([]);
      expect(await influx.query('SELECT * FROM room_temperature')).not.toEqual([]);
      await showsBothAlerts();
      await checkLayout('recovered');

      await view('Engine');
      const [filter, sink] = [page.getByLabel('Filter by task'), page.getByLabel('On the way to sink')];
      await filter.fill('warm');
      await sink.selectOption('influx');
      await run.stop();
      await shows('#notice', 'The run has ended');
      login.password = 'second';
      await start();
      await shows('#state', 'Signed out');
      await checkLayout('signed-out');
      expect(prompts).toBe(1);
      await page.getByRole('button', { name: 'Sign in again' }).press('Enter');
      await shows('#state', '2 alerts');
      expect(prompts).toBe(2);
      expect([await filter.inputValue(), await sink.inputValue()]).toEqual(['warm', 'influx']);
      expect(await page.locator('#tasks tr').count()).toBe(1);
      await view('Overview');
      await showsBothAlerts();

      const again = await outsideClient(`mqtt://127.0.0.1:${port}`);
      await again.publish('zigbee2mqtt/dairy-door', { temperature: 4 });
      await shows('#state', '1 alert');
      await page.locator('#alerts li', { hasText: 'dairy-door' }).waitFor({ state: 'detached' });
    },
  );

  test("a server lists its topologies, and each one's page explains it", async () => {
    // Windows follow the clock, and one of five minutes might end during the test.
    vi.stubEnv('WINDOW_MS', `${12 * 3_600_000}`);
    const server = await startServe(patientCluster([{ id: 'edge', tags: ['fog', 'cloud'] }]));
    const { page, shows, view, checkLayout } = await open(server.httpUrl);
    await shows('#topologies', 'There is no topology yet');
    const deploy = async (...args) =>
      expect(await server.verb('deploy', ...args, '--ready-within', '120')).toMatchObject({ code: 0 });
    await deploy('stats', '--simulate', '--rate', '5');
    await deploy(COLD_ROOM, '--simulate');
    await deploy(tempFile('pressure.ts', PRESSURE.replace('1000', '900')));
    await deploy(tempFile('pressure.ts', PRESSURE));

    const plant = await outsideClient(server.brokerUrl);
    const names = [HTML, ...Array.from({ length: 599 }, (_, index) => `valve-${index}`)];
    await Promise.all(
      names.map((name) => plant.publish(`plant/${name}`, [{ n: 'p', u: 'hPa', v: 1013.25 }])),
    );
    await shows('.topology:first-child', /pressure600 alerts.*version 2/);
    await page.getByText('2 kept versions').press('Enter');
    await shows('.topology li', /2, current.*pressure\.ts/);
    await checkLayout('topologies');

    const visit = async (name) => {
      await page.getByRole('link', { name: 'Freshet' }).click();
      await page.getByRole('link', { name }).click();
    };
    await page.getByRole('link', { name: 'pressure' }).click();
    await shows('#alerts-note', 'These are 500 of 600');
    await checkLayout('many-alerts');
    await page.getByLabel('Find an alert').fill('plant/<');
    await shows('#alerts li:only-child', `plant/${HTML}: raised, 1,013.25 hPa`);
    expect(await page.locator('main img').count()).toBe(0);

    await visit('cold-room');
    await shows('#notice', /no result yet.*“warm” gives one only when it raises an alert.*“averages”.*12 h/);
    await page.locator('#graph .bottleneck').waitFor({ state: 'detached' });
    await checkLayout('waiting');

    // The buffer takes in a chart every five seconds, and lets it go with the next checkpoint.
    await visit('stats');
    await view('Engine');
    await page.getByLabel('On the way to sink').selectOption('archive');
    const ofBuffer = [
      page.locator('#journey li', { hasText: 'charts' }),
      page.locator('#tasks tr', { hasText: 'charts#0' }).locator('td').nth(6),
    ];
    await shows('#journey-note', /acknowledged after [1-9]|acknowledged after 0\.\d/);
    for (let polls = 0; polls < 6; polls++) {
      for (const wait of ofBuffer) expect(await wait.innerText()).toMatch(/\d m?s$/);
      await page.waitForResponse(/api\/status/);
    }
    expect(await page.locator('#journey li:last-child .work').count()).toBe(0);
    await checkLayout('engine');

    const [{ pid }] = (await server.status('pressure')).nodes;
    process.kill(pid, 'SIGSTOP');
    onCleanup(() => void spawnSync('kill', ['-CONT', `${pid}`]));
    await shows('#findings', 'node edge has gone silent');
    expect(await page.locator('#state').innerText()).not.toContain('Running');
  });
});
