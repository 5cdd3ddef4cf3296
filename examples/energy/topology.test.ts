import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import { meter, tariff } from './simulator.js';
import energy from './topology.js';

const HOUR = 3_600_000;
const at = (time, send) => ({ arrival: time, time, ...send });

/** The barn draws 2 kW from `midnight` on, and reports every half hour. The price rises from 0.20 to 0.50 after 10 hours. */
function day(midnight, { resetAfter = Infinity, hours = 26 } = {}) {
  const readings = Array.from({ length: 2 * hours }, (_, i) => {
    const time = midnight + (i * HOUR) / 2;
    return at(time, meter('barn', time, i > 2 * resetAfter ? i - 2 * resetAfter : 5_000.1 + i));
  });
  const tariffs = [
    at(midnight, tariff(midnight, 0.2)),
    at(midnight + 10 * HOUR, tariff(midnight + 10 * HOUR, 0.5)),
  ];
  return { readings, tariffs };
}

async function billsOf(...messages) {
  messages.sort((a, b) => a.arrival - b.arrival);
  const t = await testTopology(energy, { now: messages[0].arrival });
  for (const [index, { arrival, topic, payload }] of messages.entries()) {
    if (arrival > t.now) await t.advance(arrival - t.now);
    if (index === messages.length >> 1) await t.restart();
    await t.publish(topic, payload);
  }
  await t.advance(3 * HOUR);
  expect(t.rejected).toEqual([]);
  return { day: t.output('daily').at(-1), month: t.output('monthly').at(-1) };
}

const MIDNIGHT = Date.parse('2026-01-31T00:00+01:00');
const USUAL = { key: 'barn', kwh: 48, cost: 10 * 2 * 0.2 + 14 * 2 * 0.5 };

test('a change of tariff splits the day, also between two readings', async () => {
  const { readings, tariffs } = day(MIDNIGHT);
  const sparse = readings.filter((_, i) => i % 7 === 0);
  expect(await billsOf(...tariffs, ...sparse, readings.at(-1))).toMatchObject({
    day: { ...USUAL, start: MIDNIGHT },
    month: { ...USUAL, start: Date.parse('2026-01-01T00:00+01:00') },
  });
});

test("a meter's reset costs nothing", async () => {
  const { readings, tariffs } = day(MIDNIGHT, { resetAfter: 7 });
  expect((await billsOf(...tariffs, ...readings)).day).toMatchObject(USUAL);
});

test.each([
  ['2026-03-29T00:00+01:00', 23],
  ['2026-10-25T00:00+02:00', 25],
])('the day from %s has %i hours', async (midnight, hours) => {
  const { readings, tariffs } = day(Date.parse(midnight), { hours: 27 });
  const expected = { kwh: 2 * hours, cost: 10 * 2 * 0.2 + (hours - 10) * 2 * 0.5 };
  expect((await billsOf(...tariffs, ...readings)).day).toMatchObject(expected);
});

test('tariffs that come an hour late price the readings since', async () => {
  const { readings, tariffs } = day(MIDNIGHT);
  for (const late of tariffs) late.arrival += HOUR;
  expect((await billsOf(...readings, ...tariffs)).day).toMatchObject(USUAL);
});

test.each([
  ['before', -1],
  ['after', 1],
])(
  "an hour's readings that come %s the next live one get the tariffs of their own times",
  async (_, delayMs) => {
    // The barn uses 6 kWh more in the last half hour at the low price.
    const { tariffs, readings } = day(MIDNIGHT);
    const uneven = readings.map(({ time }, i) => at(time, meter('barn', time, i + (i >= 20 ? 6 : 0))));
    for (const late of uneven.slice(19, 21)) late.arrival = uneven[21].arrival + delayMs;
    expect((await billsOf(...tariffs, ...uneven)).day).toMatchObject({ kwh: 54, cost: USUAL.cost + 6 * 0.2 });
  },
);

test('energy without a tariff is a dead letter, and is not billed as free', async () => {
  const t = await testTopology(energy, { now: MIDNIGHT });
  for (const { topic, payload } of day(MIDNIGHT).readings.slice(0, 2)) await t.publish(topic, payload);
  await t.advance(48 * HOUR);
  expect(t.output('daily')).toEqual([]);
  expect(t.rejected.map(({ reason }) => reason)).toEqual(Array(2).fill(expect.stringContaining('no tariff')));
});
