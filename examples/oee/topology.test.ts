import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import factory from './topology.js';

const timeOf = (clock) => Date.parse(`2026-03-02T${clock}+01:00`);

async function earlyShift() {
  const t = await testTopology(factory, { now: timeOf('06:00') });
  const until = (clock) => t.advance(timeOf(clock) - t.now);
  const report = (clock, body) => t.publish('machines/press', { time: timeOf(clock), ...body });
  for (const [clock, state, good, scrap] of [
    ['06:00', 'running', 9_000, 70],
    ['09:00', 'break', 9_300, 80],
    ['09:30', 'fault', 9_300, 80],
    ['11:00', 'running', 0, 0],
    ['13:30', 'running', 200, 10],
  ]) {
    await until(clock);
    await report(clock, { state, good, scrap });
  }
  await t.restart();
  await until('14:00:30');
  await report('14:00:30', { state: 'fault', good: 261, scrap: 10 });
  await until('14:02');
  return { t, until, report };
}

test("a shift's OEE leaves out the break, and counts across a reset and up to its end", async () => {
  const { t } = await earlyShift();
  const [good, made, running, planned] = [300 + 200 + 60, 580, 6 * 60, 7.5 * 60];
  expect(t.output('reports')).toEqual([
    {
      machine: 'machines/press',
      shift: 'early',
      start: timeOf('06:00'),
      revision: 0,
      availability: running / planned,
      performance: made / 2 / running,
      quality: good / made,
      oee: good / 2 / planned,
    },
  ]);
});

test('a machine that is down and silent for a shift still gets its report', async () => {
  const { t, until } = await earlyShift();
  await until('21:32');
  expect(t.output('reports')[1]).toMatchObject({ shift: 'late', availability: 0.5 / 450, oee: 0.5 / 450 });
  await t.advance(9 * 3_600_000);
  expect(t.output('reports')[2]).toMatchObject({ shift: 'night', availability: 0, quality: null, oee: 0 });
});

test('a fault that is reported late revises its shift', async () => {
  const { t, until, report } = await earlyShift();
  await report('13:00', { state: 'fault' });
  await until('14:03');
  expect(t.output('reports').slice(1)).toMatchObject([
    { shift: 'early', revision: 1, availability: 5.5 / 7.5 },
  ]);
});
