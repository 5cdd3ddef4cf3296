import { expect, test } from 'vitest';
import { Meter } from '../../src/metrics/meter.js';
import { seededRandom } from '../../src/platform/random.js';
import { KeyedStore } from '../../src/state/keyed-store.js';
import { KEY_GROUPS } from '../../src/topology/keys.js';
import { liveChunks } from '../../src/topology/snapshot.js';

const newStore = () => new KeyedStore({}, { groups: [...Array(KEY_GROUPS).keys()], meter: new Meter() });

test('changes that were encoded ahead of their barrier restore from the chunks that are kept', () => {
  const [store, model, random] = [newStore(), new Map(), seededRandom(1)];
  let [kept, superseded, latest] = [[], [], []];
  let encodedAhead = false;
  for (const changes of [1_400, 5, 400, 0, 500, 180, 2_400]) {
    for (let i = 0; i < changes; i++) {
      const key = String(Math.floor(random() * 1_200));
      const entry = store.touch(key, 0) ?? store.create(key, 0);
      model.set(key, random());
      entry.slots.set('', { value: model.get(key) });
      if (random() < 0.1 && model.delete(key)) store.remove(entry);
      if (store.changes >= 320) store.encodeChanges();
    }
    const chunks = store.snapshot();
    encodedAhead ||= chunks.length > KEY_GROUPS;
    kept = liveChunks([...kept, ...chunks]);
    superseded = [...superseded, ...latest];
    latest = chunks;

    const restored = newStore();
    restored.restore(kept);
    expect(restored.size).toBe(model.size);
    expect([...model].filter(([key, value]) => restored.peek(key)?.slots.get('').value !== value)).toEqual([]);
  }
  expect(encodedAhead).toBe(true);
  expect(kept.filter((chunk) => superseded.includes(chunk))).toEqual([]);
});
