import { appendFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startNats } from '../support/nats-server.js';
import { patientCluster, spawnRun, startRun } from '../support/run.js';
import { smoothTestbed } from '../support/smooth-testbed.js';

const RIVAL = /another coordinator is running "smooth"|a second run has started "smooth"/;
const resultsIn = ({ sinks }) => sinks[0].latency.count;
const alone = ({ url }, ...more) => ['--broker', url, '--nodes', '1', ...more];

/** From the node `edge` to the node `cloud`. */
const CROSSING = `
import { topology } from 'freshet';
import { fromMqtt, toMqtt } from 'freshet/operators';
import { map } from 'rxjs';
export default topology('crossing', (t) => {
  t.source('in', fromMqtt('in'), { on: 'edge' })
    .pipe('size', map(({ payload }) => String(payload.length)), { on: 'cloud' })
    .sink('out', toMqtt({ topic: 'out' }), { on: 'cloud' });
});`;

describe.skipIf(lacks('mosquitto'))('on Mosquitto', () => {
  // Results are counted at the sink, since Mosquitto drops some for a subscriber that is this busy.
  test('a source that stalls loses none of 55,000 readings, and warns of the loss of more', async () => {
    const config = ['sys_interval 1', 'log_type information', 'log_type subscribe', 'log_type notice'];
    const { broker, client, start } = await smoothTestbed({ config });
    const run = await start({}, ...patientCluster());
    await until(() => broker.log.includes('messages/dropped'));
    async function stallFor(count) {
      const thaw = await run.freezeNode('edge');
      await client.send(count, { rate: 1e6 });
      thaw();
    }

    await stallFor(55_000);
    const status = await run.until((now) => resultsIn(now) >= 55_000);
    expect(broker.log).toContain('being dropped for client freshet');
    expect([resultsIn(status), (await client.finish(0)).wrong]).toEqual([55_000, 0]);
    expect(status.logs[0].lossWarnings).toEqual([]);

    await stallFor(68_000);
    await run.until((now) => resultsIn(now) >= 55_000 + 65_535 && now.logs[0].lossWarnings.length > 0);
  });

  test.each(['5', '3.1.1'])('70 kB payloads cross nodes under max_packet_size (MQTT %s)', async (version) => {
    const broker = await startMosquitto({ config: ['max_packet_size 131072'] });
    const outside = await outsideClient(broker.url, 'out');
    const flags = ['--broker', broker.url, '--mqtt-version', version, '--client-id', 'plant'];
    await startRun(tempFile('crossing.ts', CROSSING), [...flags, ...patientCluster()]);
    const sizes = Array.from({ length: 100 }, (_, i) => 70_000 + i);
    await Promise.all(sizes.map((size) => outside.publish('in', Buffer.alloc(size, 'x'))));
    await outside.received(sizes.length);
    expect(outside.texts()).toEqual(sizes.map(String));
    const ids = [...broker.log.matchAll(/ as (\S+) \(/g)].map(([, id]) => id);
    expect(ids.filter((id) => !id.startsWith('plant-'))).toEqual([outside.client.options.clientId]);
  });

  test('runs that started while the broker was down are told of each other', async () => {
    const broker = await startMosquitto();
    await broker.stop();
    const runs = [spawnRun('smooth', alone(broker)), spawnRun('smooth', alone(broker))];
    await until(() => runs.every(({ stderr }) => stderr.includes('cannot reach the broker')));
    await broker.start();
    await until(() => runs.every(({ stderr }) => RIVAL.test(stderr)));
    await Promise.all(runs.map((run) => run.ready()));
  });

  test('a run does not take the version before a redeployment for a rival', async () => {
    const file = tempFile('crossing.ts', CROSSING);
    const run = await startRun(file, alone(await startMosquitto(), '--watch'));
    const before = (await run.status()).startedAt;
    appendFileSync(file, 'globalThis.edited = true;');
    await run.until(({ ready, startedAt }) => ready && startedAt > before);
    expect(run.stderr).not.toMatch(/another coordinator|a second run/);
  });

  test('a run starts after a kill, and beside a simulated one or one with other input', async () => {
    const [broker, dataDir] = [await startMosquitto(), tempDir()];
    await (await startRun('smooth', alone(broker), { dataDir })).killWithNodes();
    const runs = await Promise.all([
      startRun('smooth', alone(broker), { dataDir }),
      startRun('smooth', alone(broker, '--simulate')),
      startRun('smooth', alone(broker, '--topic', 'north/#')),
      startRun('smooth', alone(broker, '--topic', '$share/sites/south/#')),
      startRun('smooth', alone(broker, '--topic', '$share/sites/south/#')),
    ]);
    for (const { stderr } of runs) expect(stderr).not.toMatch(RIVAL);

    const overlapping = await startRun('smooth', alone(broker, '--topic', 'north/hall/+'));
    await until(() => RIVAL.test(overlapping.stderr));
    expect((await overlapping.status()).ready).toBe(true);
  });
});

test.for([
  ['mosquitto', startMosquitto],
  ['nats-server', startNats],
])('a second run with the same input is refused, on %s', async ([program, startBroker], { skip }) => {
  if (lacks(program)) skip();
  const broker = await startBroker();
  const first = await startRun('smooth', alone(broker));
  const second = spawnRun('smooth', ['--broker', broker.url]);
  expect(await second.exited).toBe(1);
  expect(second.stderr).toContain(`running "smooth" on this broker, from ${first.dataDir}`);
  expect(second.stderr).toContain('--topic');
  expect((await first.status()).ready).toBe(true);
});
