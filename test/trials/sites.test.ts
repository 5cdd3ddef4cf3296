import { expect, test } from 'vitest';
import { lacks, tempDir, until } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';
import { edgeNode } from '../support/sparkplug.js';

const FILE = 'test/fixtures/sparkplug/topology.ts';

test.skipIf(lacks('mosquitto'))(
  'a Sparkplug plant that was born before the run is read whole, through kill -9',
  async () => {
    const [broker, dataDir] = [await startMosquitto(), tempDir()];
    const start = () => startRun(FILE, ['--broker', broker.url, '--nodes', '1'], { dataDir });
    const run = await start();
    const availability = 'freshet/plant/home-assistant/+/availability';
    const plant = await outsideClient(broker.url, ['spBv1.0/+/NCMD/+', 'readings']);
    const home = await outsideClient(broker.url, availability);
    const send = ({ topic, payload }) => plant.publish(topic, payload);
    const speed = (value, name) => [{ name, alias: 1, type: 'Int16', value }];
    const speeds = () =>
      new Set(plant.json('readings').flatMap(({ name, value }) => (name === 'speed' ? value : [])));
    const node = edgeNode();

    await send(node.data(speed(-1)));
    await plant.received(1, 'spBv1.0/plant/NCMD/line');
    await send(node.birth(speed(-2, 'speed')));
    await run.until(({ deadLetters }) => deadLetters.count === 1);
    await until(() => speeds().has(-2) && home.texts().at(-1) === 'online');

    await run.killWithNodes();
    await until(() => home.texts().at(-1) === 'offline');
    await send(node.data(speed(-3)));
    const next = await start();
    await until(() => speeds().has(-3) && home.texts().at(-1) === 'online');
    expect((await freshet(['rejected', 'replay', '--data-dir', dataDir])).code).toBe(0);
    await until(() => speeds().has(-1));

    expect(await next.stop()).toBe(0);
    await until(() => home.texts().at(-1) === 'offline');
    const replay = await freshet(['replay', FILE, '--from', '1h', '--data-dir', dataDir]);
    expect(replay.stdout).toContain('"value":-3');
    expect(plant.texts('spBv1.0/plant/NCMD/line')).toHaveLength(1);
  },
);

test('the LoRaWAN example announces its entities on simulated input', async () => {
  const run = await startRun('examples/lorawan/topology.ts', ['--simulate', '--nodes', '1']);
  const home = await outsideClient(run.brokerUrl, 'simulated/homeassistant/#');
  await until(() => home.json().some(({ name }) => name === 'moisture dry'));
  expect(home.json()).toContainEqual(expect.objectContaining({ name: 'moisture', unit_of_measurement: '%' }));
  expect(await run.stop()).toBe(0);
});

test("the embedded broker publishes the sink's will when its node dies", async () => {
  const run = await startRun(FILE, ['--nodes', '2']);
  const home = await outsideClient(run.brokerUrl, 'freshet/plant/home-assistant/+/availability');
  await until(() => home.texts().at(-1) === 'online');
  const { tasks } = await run.status();
  await run.signalNode(tasks.find(({ id }) => id === 'home#0').node, 'SIGKILL');
  await until(() => home.texts().includes('offline') && home.texts().at(-1) === 'online');
});
