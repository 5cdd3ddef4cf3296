import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CrashTracker } from '../../src/checkpoint/crash-tracker.js';
import { MetadataFile } from '../../src/stores/checkpoints/metadata-file.js';
import { memoryBlobs } from '../support/in-process/simulated.js';

async function load(file = new MetadataFile(memoryBlobs(), 'caution')) {
  const tracker = new CrashTracker(file);
  await tracker.load();
  return tracker;
}

/**
 * Drives a region as its driver does, over logs in which `true` is a record that kills. The victim is the driver
 * itself, a local node, or the remote node of the deadly log, without which the region goes on for a while.
 */
async function search(logs, victim) {
  const file = new MetadataFile(memoryBlobs(), 'caution');
  const heads = logs.map((_, i) => String(i));
  const positions = logs.map(() => 0);
  const found = { skipped: [], crashes: 0 };
  let tracker = await load(file);
  const kills = (head, records = Infinity) =>
    logs[head].slice(positions[head], positions[head] + records).includes(true);
  for (let turns = 0; turns < 20_000; turns++) {
    const batch = tracker.nextBatch(heads);
    const flowing = batch ? [batch.head] : heads;
    await tracker.beginReading(flowing);
    const culprit = flowing.find((head) => !batch?.skip && kills(head, batch?.records));
    if (culprit) {
      found.crashes++;
      if (victim === 'driver') tracker = await load(file);
      if (victim === 'local') tracker.onCrash();
      if (victim !== 'remote') continue;
      const sound = heads.filter((head) => !kills(head) && !tracker.nextBatch([head]));
      tracker.onNodeLost(culprit);
      await tracker.beginReading(sound);
      await tracker.onCheckpoint(sound);
      tracker.onCrashElsewhere(culprit);
    } else if (batch) {
      const before = positions[batch.head];
      if (batch.skip) found.skipped.push(`${batch.head}:${before}`);
      positions[batch.head] = Math.min(logs[batch.head].length, before + batch.records);
      await tracker.onBatchRead(batch, positions[batch.head] > before);
    } else return found;
  }
  throw new Error('the search never ended');
}

describe('the search for a record that kills its node', () => {
  it('rejects exactly the deadly records, in any logs, after a few crashes each', async () => {
    const log = fc
      .tuple(fc.integer({ min: 1, max: 1_500 }), fc.array(fc.nat(1_500), { maxLength: 3 }))
      .map(([length, deadly]) => Array.from({ length }, (_, i) => deadly.includes(i)));
    const logs = fc.array(log, { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(
      logs,
      fc.constantFrom('driver', 'local', 'remote'),
      async (given, victim) => {
        const deadly = given.flatMap((records, id) =>
          records.flatMap((kills, i) => (kills ? `${id}:${i}` : [])),
        );
        const { skipped, crashes } = await search(given, victim);
        expect(skipped.sort()).toEqual(deadly.sort());
        expect(crashes).toBeLessThanOrEqual(8 * deadly.length);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it('does not begin while checkpoints come between the crashes', async () => {
    const tracker = await load();
    for (let crashes = 0; crashes < 10; crashes++) {
      await tracker.beginReading(['log']);
      await tracker.onCheckpoint(['log']);
      tracker.onCrash();
      expect(tracker.nextBatch(['log'])).toBeUndefined();
    }
  });

  it('takes many nodes that one large batch killed for one crash, and rejects nothing on their word', async () => {
    const tracker = await load();
    const nodes = [...'abcdefgh'];
    for (const node of nodes) {
      await tracker.beginReading(['log']);
      tracker.onNodeLost(node);
    }
    for (const node of nodes) tracker.onCrashElsewhere(node);
    expect(tracker.nextBatch(['log'])).toEqual({ head: 'log', records: 256, skip: false });
  });

  it('rejects a record only for an attempt that began as the last one', async () => {
    const tracker = await load();
    for (let crashes = 0; crashes < 4; crashes++) {
      await tracker.beginReading(['log']);
      tracker.onCrash();
    }
    expect(tracker.isLastAttempt(['log'])).toBe(false);
    for (const node of 'ab') {
      await tracker.beginReading(['log']);
      tracker.onNodeLost(node);
    }
    for (const node of 'ab') tracker.onCrashElsewhere(node);
    expect(tracker.nextBatch(['log'])).toEqual({ head: 'log', records: 1, skip: false });
    expect(tracker.isLastAttempt(['log'])).toBe(true);
  });

  it('counts neither clean stops nor crashes while nothing flows', async () => {
    const file = new MetadataFile(memoryBlobs(), 'caution');
    for (let runs = 0; runs < 10; runs++) {
      const tracker = await load(file);
      tracker.onCrash();
      expect(tracker.nextBatch(['log'])).toBeUndefined();
      await tracker.beginReading(['log']);
      await tracker.endReading();
    }
  });

  it('opens and writes the stored format', async () => {
    const file = new MetadataFile(memoryBlobs(), 'caution');
    const suspects = new Map([
      ['a', { strikes: 0, stride: 16, calmSteps: 31 }],
      ['b', { strikes: 1, stride: 0, calmSteps: 0 }],
      ['c', { strikes: 1, stride: 1, calmSteps: 0 }],
    ]);
    await file.write({ exposed: new Map([['c', 1]]), suspects });
    const tracker = await load(file);
    expect(tracker.nextBatch(['b', 'c'])).toEqual({ head: 'c', records: 1, skip: true });
    await tracker.beginReading(['a', 'b']);
    suspects.get('c').strikes++;
    expect(await file.read()).toEqual({ exposed: new Map(Object.entries({ a: 16, b: 0 })), suspects });
    await tracker.onBatchRead(tracker.nextBatch(['a']), true);
    expect(tracker.nextBatch(['a']).records).toBe(256);
  });
});
