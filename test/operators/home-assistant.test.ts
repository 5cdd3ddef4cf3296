import { toHomeAssistant } from 'freshet/operators';
import { testContext } from 'freshet/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lacks, until } from '../support/basics.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';

/** What Home Assistant accepts as a discovery topic. */
const DISCOVERY = /^homeassistant\/(\w+)\/[\w-]+\/[\w-]+\/config$/;
const reading = (sensor, name, value, more) => ({ sensor, name, value, time: 1_000, ...more });

async function open(url, options) {
  const stop = new AbortController();
  const writer = await toHomeAssistant(options).open(
    testContext({ broker: { urls: [url] }, signal: stop.signal }),
  );
  const close = () => (stop.abort(), writer.close());
  onTestFinished(close);
  const write = (...values) =>
    writer.write(
      values.map((value) => ({ value, now: 2_000 })),
      stop.signal,
    );
  return { write, close };
}

/** A client that sees the broker as Home Assistant does. */
async function homeAssistant(url) {
  const client = await outsideClient(url, '#', { reconnectPeriod: 0 });
  const last = (topic) => client.texts(topic).at(-1);
  const entities = () =>
    [...new Set(client.messages.map(({ topic }) => topic))]
      .filter((topic) => DISCOVERY.test(topic) && last(topic))
      .map((topic) => {
        const config = JSON.parse(last(topic));
        const { value } = JSON.parse(last(config.state_topic) ?? '{}');
        return {
          ...config,
          topic,
          component: DISCOVERY.exec(topic)[1],
          value,
          availability: last(config.availability_topic),
        };
      });
  const shows = (count, holds = () => true) =>
    until(() => {
      const shown = entities().filter(
        (entity) => entity.value !== undefined && entity.availability && holds(entity),
      );
      return shown.length === count && shown;
    });
  return { ...client, entities, shows };
}

describe.skipIf(lacks('mosquitto'))('toHomeAssistant', () => {
  test('readings and alerts become retained entities, and names stay text', async () => {
    const { url } = await startMosquitto();
    const sink = await open(url, {
      entity: ({ name }) => (name === 'door' ? { device_class: 'door' } : undefined),
    });
    const names = [
      ['a b', 'c'],
      ['a', 'b c'],
      ['a_b', 'c'],
      ['A b', 'c'],
      ['温度', '#'],
      ['湿度', '+'],
      ['{{ 1 }}', '"\n\ud800'],
    ];
    await sink.write(
      ...names.map(([sensor, name], i) => reading(sensor, name, i)),
      reading('hall', 'heat', 21.5, { unit: 'Cel' }),
      reading('hall', 'door', true),
      { alertId: '1', kind: 'threshold', step: 'warm', state: 'raised', key: 'hall\0heat', time: 1 },
      { alertId: '2', kind: 'threshold', step: 'hot', state: 'cleared', key: 'hall\0heat', time: 2 },
    );

    const entities = await (await homeAssistant(url)).shows(11);
    expect(new Set(entities.map((entity) => entity.unique_id)).size).toBe(11);
    expect(new Set(entities.map(({ device }) => device.identifiers[0])).size).toBe(8);
    expect(new Set(entities.map((entity) => entity.value_template))).toEqual(
      new Set(['{{ value_json.value }}']),
    );
    const find = (device, name) =>
      entities.find((entity) => entity.device.name === device && entity.name === name);
    expect(names.map((pair) => find(...pair).value)).toEqual(names.map((_, i) => i));
    expect(find('hall', 'heat')).toMatchObject({
      unit_of_measurement: '°C',
      device_class: 'temperature',
      availability: 'online',
    });
    expect(find('hall', 'door')).toMatchObject({
      component: 'binary_sensor',
      device_class: 'door',
      value: 'ON',
    });
    expect(find('hall', 'heat warm')).toMatchObject({ device_class: 'problem', value: 'ON' });
    expect(find('hall', 'heat hot')).toMatchObject({ value: 'OFF' });

    await expect(sink.write({ mean: 1 })).rejects.toThrow('expected an alert, or a reading');
    await expect(sink.write(reading('a', 'b', 'x'.repeat(256)))).rejects.toThrow('limit of 255');
  });

  test('an older value does not replace a newer one, and an entity can change its kind', async () => {
    const { url } = await startMosquitto();
    const sink = await open(url);
    await sink.write(
      reading('a', 'x', 1),
      reading('a', 'x', 2, { time: 999 }),
      reading('a', 'x', 3, { historical: true }),
    );
    await sink.write(
      reading('a', 'y', 1),
      reading('a', 'y', false),
      reading('a', 'z', 1),
      reading('a', 'z', null),
    );
    const entities = await (await homeAssistant(url)).shows(3);
    expect(entities.map(({ name, component, value }) => `${name} ${component} ${value}`).sort()).toEqual([
      'x sensor 1',
      'y binary_sensor OFF',
      'z sensor null',
    ]);
  });

  test('entities and availability outlast restarts of the sink, Home Assistant and the broker', async () => {
    const broker = await startMosquitto();
    const first = await open(broker.url);
    await first.write(reading('a', 'x', 1));
    let home = await homeAssistant(broker.url);
    await first.close();
    const [{ topic, availability_topic }] = await home.shows(
      1,
      ({ availability }) => availability === 'offline',
    );

    await open(broker.url);
    await home.shows(1, ({ availability }) => availability === 'online');
    // The new sink has been given no result, so it can only have learnt the entity from the broker.
    const announcements = home.texts(topic).length;
    await until(() =>
      home.publish('homeassistant/status', 'online').then(() => home.texts(topic).length > announcements + 1),
    );

    await broker.restart('SIGKILL');
    home = await homeAssistant(broker.url);
    await home.shows(1, ({ availability, value }) => availability === 'online' && value === 1);

    await home.publish(availability_topic, 'offline', { retain: true });
    await until(
      () =>
        home.texts(availability_topic).includes('offline') &&
        home.texts(availability_topic).at(-1) === 'online',
    );
  });
});
