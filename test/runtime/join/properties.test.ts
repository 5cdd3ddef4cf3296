import { seededRandom } from 'freshet';
import { expect, it } from 'vitest';
import { sourceProgress } from '../../../src/runtime/tuple.js';
import { byKey, Rig, twoSources } from './rig.js';

const SEEDS = [...Array(12).keys()];
const DAY_MS = 86_400_000;

/**
 * One source's log, with watermarks. A value is sent up to `delayMs` after its time. Those that are sent during an
 * outage arrive after it, over a longer time than a join waits.
 */
function logOf(random, name, { count, keys, spanMs, delayMs, disorderMs = 0 }) {
  const times = Array.from({ length: count }, () => 100 * Math.floor((random() * spanMs) / 100));
  const outage = random() < 0.6 ? [random() * spanMs, random() * spanMs].sort((a, b) => a - b) : [0, 0];
  const delay = random() * delayMs;
  const sent = times
    .map((time, n) => ({
      value: { key: `k${Math.floor(random() ** 2 * keys)}`, time, name: `${name}${n}` },
      sentAt: time + delay + random() * disorderMs,
    }))
    .sort((a, b) => a.sentAt - b.sentAt);
  const drainedAt = outage[1] + 20_000;
  const isQueued = (time) => time >= outage[0] && time < drainedAt;
  const arrivalOf = (time) =>
    isQueued(time) ? outage[1] + (20_000 * (time - outage[0])) / (drainedAt - outage[0]) : time;
  const records = sent.map(({ value, sentAt }, position) => ({ value, position, at: arrivalOf(sentAt) }));
  const marks = Array.from({ length: 60 }, () => random() * (spanMs + 30_000));
  const watermarks = [...marks, 30 * DAY_MS].map((time) => sourceProgress(time, isQueued(time)));
  const items = [...records, ...watermarks].sort((a, b) => (a.at ?? a.watermark) - (b.at ?? b.watermark));
  return { name, items, values: sent.map(({ value }) => value) };
}

/** Feeds the logs in a random interleaving, with checkpoints, crashes and rescalings. Gives the results by id. */
async function run(random, made, logs) {
  const rig = await new Rig(made).start();
  const byId = new Map();
  let [positions, saved, kept] = [logs.map(() => 0), logs.map(() => 0), 0];
  while (logs.some(({ items }, i) => positions[i] < items.length)) {
    const side = Math.floor(random() * logs.length);
    const { name, items } = logs[side];
    const end = Math.min(items.length, positions[side] + 1 + Math.floor(random() ** 4 * items.length));
    while (positions[side] < end) rig.send(name, items[positions[side]++]);
    await rig.idle();
    const fate = random();
    if (fate < 0.4) await rig.checkpoint().then(() => ([saved, kept] = [[...positions], rig.results.length]));
    if (fate < 0.3 || fate > 0.5) continue;
    // What a crash undoes has reached the sink, and must come again under the same id.
    for (const { id, value } of rig.results.splice(kept)) byId.set(id, [...(byId.get(id) ?? []), value]);
    await rig.start(1 + Math.floor(random() * 3));
    positions = [...saved];
    // A reader at the end of its log goes on sending watermarks.
    logs.forEach(({ items }, i) => (positions[i] = Math.min(positions[i], items.length - 1)));
  }
  await rig.idle();
  const final = new Map(rig.results.map(({ id, value }) => [id, value]));
  for (const [id, values] of byId) for (const value of values) expect(final.get(id)).toEqual(value);
  expect([final.size, rig.rejected, rig.overdue]).toEqual([rig.results.length, [], 0]);
  return { rig, results: rig.results.map(({ value }) => value) };
}

const names = (left, right) => `${left?.name}+${right?.name}`;

it.each([
  ['a dense right side', { count: 500, delayMs: 3_000 }, { idleMs: Infinity, historyMs: 10_000 }],
  ['a rare right side', { count: 6, delayMs: 200 }, {}],
  [
    'a right side out of order',
    { count: 300, delayMs: 1_000, disorderMs: 2_000 },
    { idleMs: Infinity, latenessMs: 2_000 },
  ],
])('joinLatest agrees with a naive model, for %s', async (_, shape, options) => {
  for (const seed of SEEDS) {
    const random = seededRandom(seed);
    const isBroadcast = seed % 3 === 0;
    const common = { keys: 4, spanMs: seed % 2 ? 120_000 : 3_600_000 };
    const left = logOf(random, 'left', { ...common, count: 400, delayMs: 3_000, disorderMs: 1_000 });
    const right = logOf(random, 'right', { ...common, ...shape });
    const made = twoSources((l, r) =>
      byKey(l).joinLatest('step', isBroadcast ? r.broadcast() : byKey(r), names, options),
    );
    const { results } = await run(random, made, [left, right]);
    const expected = left.values.map((l) => {
      const candidates = right.values.filter((r) => (isBroadcast || r.key === l.key) && r.time <= l.time);
      return names(l, candidates.sort((a, b) => a.time - b.time).at(-1));
    });
    expect(results.toSorted(), `seed ${seed}`).toEqual(expected.toSorted());
  }
});

it.each([undefined, 'left', 'right', 'both'])(
  'joinWithin agrees with a naive model, with unmatched: %s, and ends with no state',
  async (unmatched) => {
    for (const seed of SEEDS.slice(0, 6)) {
      const random = seededRandom(100 + seed);
      const withinMs = [0, 500, 8_000][seed % 3];
      const shape = { count: 250, keys: 3, spanMs: 200_000, delayMs: 2_000, disorderMs: 2_000 };
      const [left, right] = [logOf(random, 'left', shape), logOf(random, 'right', shape)];
      const options = { withinMs, unmatched, idleMs: Infinity, historyMs: seed % 2 ? 0 : 60_000 };
      const made = twoSources((l, r) => byKey(l).joinWithin('step', byKey(r), options, names));
      const { rig, results } = await run(random, made, [left, right]);
      const isPair = (l, r) => l.key === r.key && Math.abs(l.time - r.time) <= withinMs;
      const alone = (side, own, others) =>
        [side, 'both'].includes(unmatched) ? own.filter((a) => !others.some((b) => isPair(a, b))) : [];
      const expected = [
        ...left.values.flatMap((l) => right.values.filter((r) => isPair(l, r)).map((r) => names(l, r))),
        ...alone('left', left.values, right.values).map((l) => names(l, undefined)),
        ...alone('right', right.values, left.values).map((r) => names(undefined, r)),
      ];
      expect(results.toSorted(), `seed ${seed}`).toEqual(expected.toSorted());
      expect(rig.step.map(({ store }) => store.size).filter(Boolean)).toEqual([]);
    }
  },
);
