import { sum } from '../../platform/collections.js';
import { KEY_GROUPS, ownerOf } from '../../api/keys.js';
import type { KeyShares } from './load.js';
import type { TaskSample } from './sample.js';

/** Shares rest on at least this many of the latest rounds and sampled tuples, if there are so many. */
const LEAST = { rounds: 3, tuples: 100 };

/** How a unit's input divides among its keys. `rounds` has the reports of its instances, oldest first. */
export function keySharesOf(rounds: TaskSample[][]): KeyShares | undefined {
  const groups = Array<number>(KEY_GROUPS).fill(0);
  const keys = new Map<string, number>();
  let tuples = 0;
  const sampled = rounds.filter((tasks) =>
    tasks.some(({ keySample, inputRate }) => keySample && inputRate > 0),
  );
  for (const [age, tasks] of sampled.reverse().entries()) {
    if (age >= LEAST.rounds && tuples >= LEAST.tuples) break;
    for (const [instance, { keySample, inputRate }] of tasks.entries()) {
      // An instance with little to do sends no sample, and its input is taken to be even.
      const seen =
        keySample?.groups ?? [...groups.keys()].filter((group) => ownerOf(group, tasks.length) === instance);
      for (const group of seen) groups[group]! += inputRate / seen.length;
      if (!keySample) continue;
      const { key, count } = keySample.hottest;
      keys.set(key, (keys.get(key) ?? 0) + (count * inputRate) / seen.length);
      tuples += seen.length;
    }
  }
  if (tuples === 0) return undefined;
  const total = sum(groups, (rate) => rate);
  const [key, rate] = [...keys].reduce((most, each) => (each[1] > most[1] ? each : most));
  return { groups: groups.map((each) => each / total), hottest: { key, share: rate / total } };
}
