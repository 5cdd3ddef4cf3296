import { testTopology } from 'freshet/testing';
import { expect, test, vi } from 'vitest';
import { probes, tasmota, zigbee } from './simulator.js';
import coldRoom from './topology.js';

vi.hoisted(() => vi.stubEnv('PROBE_TIMEZONE', 'Europe/Berlin'));

const MINUTE = 60_000;
const NOON = Date.parse('2025-07-01T12:00Z');

/** Publishes each minute's messages, with a restart before the next. */
async function run(minutes, messagesAt) {
  const t = await testTopology(coldRoom, { now: NOON });
  for (let minute = 0; minute < minutes; minute++) {
    for (const { topic, payload } of messagesAt(minute, t.now)) await t.publish(topic, payload);
    await t.restart();
    await t.advance(MINUTE);
  }
  expect(t.rejected).toEqual([]);
  return t;
}

test('ten warm minutes sound the siren and call the webhook, and a brief spell does not', async () => {
  const t = await run(20, (minute, now) => [
    zigbee('dairy-door', minute < 9 ? 12 : 5),
    tasmota('meat-probe', minute < 15 ? 9 : 3, now, 'Europe/Berlin'),
  ]);
  const reading = { sensor: 'meat-probe', fields: { room: 'meat' } };
  expect(t.output('siren')).toMatchObject([
    { kind: 'threshold', state: 'raised', since: NOON, time: NOON + 10 * MINUTE, reading },
    { kind: 'threshold', state: 'cleared', time: NOON + 15 * MINUTE, reading },
  ]);
  expect(t.output('webhook')).toEqual(t.output('siren'));
});

test('a silent probe is reported, but not the bridge or a device in no room', async () => {
  const others = [zigbee('bridge', 40), zigbee('bridge/state', 40), zigbee('office', 22)];
  const t = await run(31, (minute) => (minute === 0 ? [zigbee('dairy-back', 4), ...others] : []));
  expect(t.output('siren')).toMatchObject([{ kind: 'silence', state: 'raised', key: 'dairy-back' }]);
});

test("each room's five-minute averages go to both databases", async () => {
  const t = await run(7, (_, now) => [
    zigbee('dairy-door', 6),
    zigbee('dairy-back', 4),
    tasmota('meat-probe', 2, now, 'Europe/Berlin'),
  ]);
  expect(t.output('postgres')).toMatchObject([
    { key: 'dairy', start: NOON, end: NOON + 5 * MINUTE, count: 10, mean: 5, min: 4, max: 6 },
    { key: 'meat', start: NOON, count: 5, mean: 2 },
  ]);
  expect(t.output('influx')).toEqual(t.output('postgres'));
});

test("the simulator's open door raises an alert, which clears", async () => {
  const next = probes('Europe/Berlin').start(1);
  const t = await run(16, (_, now) => [next(now), next(now), next(now)]);
  expect(t.output('siren').map(({ key, state }) => `${key} ${state}`)).toEqual([
    'dairy-door raised',
    'dairy-door cleared',
  ]);
});
