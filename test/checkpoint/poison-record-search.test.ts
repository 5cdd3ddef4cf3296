import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { PoisonRecordSearch } from '../../src/checkpoint/poison-record-search.js';
import { MetadataFile } from '../../src/stores/checkpoints/metadata-file.js';
import { memoryBlobs } from '../support/simulated.js';

async function load(note = new MetadataFile(memoryBlobs(), 'caution')) {
  const caution = new PoisonRecordSearch(note);
  await caution.load();
  return caution;
}

/**
 * Drives a region as its driver does, over logs in which `true` is a record that kills. The victim is the driver
 * itself, a local node, or the remote node of the deadly log, without which the region goes on for a while.
 */
async function search(logs, victim) {
  const note = new MetadataFile(memoryBlobs(), 'caution');
  const heads = logs.map((_, i) => String(i));
  const positions = logs.map(() => 0);
  const found = { skipped: [], crashes: 0 };
  let caution = await load(note);
  const kills = (head, records = Infinity) =>
    logs[head].slice(positions[head], positions[head] + records).includes(true);
  for (let turns = 0; turns < 20_000; turns++) {
    const step = caution.nextStep(heads);
    const flowing = step ? [step.head] : heads;
    await caution.expose(flowing);
    const culprit = flowing.find((head) => !step?.skip && kills(head, step?.records));
    if (culprit) {
      found.crashes++;
      if (victim === 'driver') caution = await load(note);
      if (victim === 'local') caution.onCrash();
      if (victim !== 'remote') continue;
      const sound = heads.filter((head) => !kills(head) && !caution.nextStep([head]));
      caution.onSilence(culprit);
      await caution.expose(sound);
      await caution.onCheckpoint(sound);
      caution.onCrashElsewhere(culprit);
    } else if (step) {
      const before = positions[step.head];
      if (step.skip) found.skipped.push(`${step.head}:${before}`);
      positions[step.head] = Math.min(logs[step.head].length, before + step.records);
      await caution.onStep(step, positions[step.head] > before);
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
    const caution = await load();
    for (let crashes = 0; crashes < 10; crashes++) {
      await caution.expose(['log']);
      await caution.onCheckpoint(['log']);
      caution.onCrash();
      expect(caution.nextStep(['log'])).toBeUndefined();
    }
  });

  it('takes many nodes that one long step killed for one crash, and rejects nothing on their word', async () => {
    const caution = await load();
    const nodes = [...'abcdefgh'];
    for (const node of nodes) {
      await caution.expose(['log']);
      caution.onSilence(node);
    }
    for (const node of nodes) caution.onCrashElsewhere(node);
    expect(caution.nextStep(['log'])).toEqual({ head: 'log', records: 256, skip: false });
  });

  it('rejects a record only for an attempt that began as the verdict', async () => {
    const caution = await load();
    for (let crashes = 0; crashes < 4; crashes++) {
      await caution.expose(['log']);
      caution.onCrash();
    }
    expect(caution.isVerdictDue(['log'])).toBe(false);
    for (const node of 'ab') {
      await caution.expose(['log']);
      caution.onSilence(node);
    }
    for (const node of 'ab') caution.onCrashElsewhere(node);
    expect(caution.nextStep(['log'])).toEqual({ head: 'log', records: 1, skip: false });
    expect(caution.isVerdictDue(['log'])).toBe(true);
  });

  it('counts neither clean stops nor crashes while nothing flows', async () => {
    const note = new MetadataFile(memoryBlobs(), 'caution');
    for (let runs = 0; runs < 10; runs++) {
      const caution = await load(note);
      caution.onCrash();
      expect(caution.nextStep(['log'])).toBeUndefined();
      await caution.expose(['log']);
      await caution.rest();
    }
  });
});
