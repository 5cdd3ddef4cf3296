import { describe, expect, it } from 'vitest';
import { Meter } from '../../src/platform/metrics/meter.js';
import { BufferLog } from '../../src/worker/logs/buffer-log.js';
import { SourceLog } from '../../src/worker/logs/source-log.js';
import { Log } from '../../src/log/log.js';
import { Tuple } from '../../src/runtime/tuple.js';
import { simulated } from '../support/in-process/simulated.js';

const CAP = 2 ** 16;
const LAZY_SYNC_MS = 3_500;
const KILOBYTE = 'x'.repeat(1_000);

function setUp(Kind, whenFull = 'wait', world = simulated(), syncMs = undefined, keepMs = 0) {
  const { disk, process, clock } = world;
  const [warnings, rejected] = [[], []];
  const host = {
    clock,
    meter: new Meter(),
    limits: { maxBytes: CAP, whenFull },
    syncMs,
    keepMs,
    warn: (message) => warnings.push(message),
    reject: async (value, reason) => void rejected.push(reason),
  };
  const folder = disk.openFolder(process, '/log');
  const log = new Kind(Log.open(folder, { ...host, maxBytes: CAP, session: 'aaaaaaaa' }), host);
  return { ...world, log, folder, meter: host.meter, warnings, rejected };
}

const valuesOf = (log) => log.recent().map(({ value }) => value);

describe("a source's log", () => {
  it('stops intake at its cap, says so, and takes more once it is trimmed', async () => {
    const { log, scheduler, warnings, meter } = setUp(SourceLog);
    while (!log.full) {
      void log.accept(KILOBYTE);
      await scheduler.run(1);
    }
    expect(log.status().bytes).toBeLessThan(CAP + 1_100);
    expect([log.log.start, meter.dropped]).toEqual([0, 0]);
    expect(warnings).toEqual([expect.stringContaining('takes no input until there is room')]);
    const room = log.room();
    log.trim(log.log.offsetAt(30));
    await room;
    expect(log.full).toBe(false);
  });

  it('drops the oldest at its cap if asked to, and counts each', async () => {
    const { log, scheduler, warnings, meter } = setUp(SourceLog, 'dropOldest');
    for (let i = 0; i < 200; i++) {
      void log.accept(KILOBYTE);
      await scheduler.run(1);
      expect(log.status()).toMatchObject({ full: false, bytes: expect.toSatisfy((bytes) => bytes <= CAP) });
    }
    expect([...meter.drops]).toEqual([['log full', 200 - log.status().backlog]]);
    expect(warnings[0]).toContain('the oldest records are dropped');
  });

  describe('that has dropped what was read and not checkpointed', () => {
    const LOST = 'log full before a replay';

    /** Its reader keeps up, but for the records from 100 to 250. */
    async function overrun() {
      const scene = setUp(SourceLog, 'dropOldest');
      const reader = (scene.log.reader = { position: 0, onAppend() {}, noteChange() {} });
      for (let i = 0; i < 400; i++) {
        void scene.log.accept(KILOBYTE);
        await scene.scheduler.run(1);
        if (i < 100 || i >= 250) reader.position = i + 1;
      }
      return scene;
    }

    it.each([undefined, 0, 30, 120])('counts each loss once in a recovery from %s', async (position) => {
      const { log, meter } = await overrun();
      const skipped = meter.drops.get('log full');
      expect([skipped > 20, meter.dropped]).toEqual([true, skipped]);
      const offset = position === undefined ? undefined : log.log.offsetAt(position);
      for (let recovery = 0; recovery < 2; recovery++) expect(log.resumeFrom(offset)).toBe(log.log.start);
      expect(meter.drops.get(LOST)).toBe(log.log.start - Math.min(position ?? 0, 100) - skipped);
    });

    it('counts nothing that a later checkpoint covers', async () => {
      const { log, meter } = await overrun();
      expect(log.resumeFrom(log.log.offsetAt(390))).toBe(390);
      expect(meter.drops.has(LOST)).toBe(false);
    });

    it('counts the loss after its process has died', async () => {
      const first = await overrun();
      first.folder.close();
      const { log, meter } = setUp(SourceLog, 'dropOldest', first);
      const start = log.resumeFrom(first.log.log.offsetAt(300));
      expect([...meter.drops]).toEqual([[LOST, start - 300]]);
    });
  });

  it('takes no input from a failed sync until one succeeds', async () => {
    const { log, scheduler, warnings, folder } = setUp(SourceLog);
    const { sync } = folder;
    folder.sync = () => Promise.reject(new Error('input/output error'));
    void log.accept('reading');
    await scheduler.run(5_000);
    let hasRoom = false;
    void log.room().then(() => (hasRoom = true));
    await scheduler.run(5_000);
    expect([log.full, hasRoom]).toEqual([true, false]);
    expect(warnings[0]).toContain('(input/output error), so it takes no input until it can');
    folder.sync = sync;
    await scheduler.run(2_000);
    expect([log.full, hasRoom]).toEqual([false, true]);
  });

  it('lets a value be acknowledged only once it is synced, with one sync for all that came meanwhile', async () => {
    const { log, scheduler, folder } = setUp(SourceLog);
    const [syncs, safe] = [[], []];
    folder.sync = () => new Promise((resolve) => syncs.push(resolve));
    for (const value of [1, 2, 3]) {
      void log.accept(value).then(() => safe.push(value));
      void log.flush();
      await scheduler.run(1);
    }
    expect([log.highWaterMark, syncs.length, safe]).toEqual([3, 1, []]);
    syncs[0]();
    await scheduler.run(1);
    expect([syncs.length, safe]).toEqual([2, [1]]);
    syncs[1]();
    await scheduler.run(1);
    expect([syncs.length, safe]).toEqual([2, [1, 2, 3]]);
  });

  it('waits for no sync if the topology sets syncMs', async () => {
    const { log, scheduler } = setUp(SourceLog, 'wait', simulated(), 20_000);
    let isSafe = false;
    void log.accept(1).then(() => (isSafe = true));
    await scheduler.run(1);
    expect(isSafe).toBe(true);
  });

  it('keeps what the sender has not confirmed, although checkpoints have passed it', async () => {
    const { log, scheduler } = setUp(SourceLog);
    for (let i = 0; i < 50; i++) {
      void log.accept(KILOBYTE, i);
      await scheduler.run(1);
    }
    log.confirm(12);
    log.trim(log.log.offsetAt(50));
    expect([log.log.start > 0, [...log.unconfirmed()].length]).toEqual([true, 38]);
  });

  it('acknowledges nothing while the disk is full, and loses nothing', async () => {
    const { log, scheduler, warnings, disk } = setUp(SourceLog);
    let acknowledged = false;
    disk.full = true;
    void log.accept('reading').then(() => (acknowledged = true));
    await scheduler.run(5_000);
    expect([acknowledged, log.full, log.highWaterMark]).toEqual([false, true, 0]);
    expect(warnings[0]).toMatch(/cannot write its log \(no space/);
    disk.full = false;
    await scheduler.run(5_000);
    expect([acknowledged, log.full, valuesOf(log)]).toEqual([true, false, ['reading']]);
  });

  it('writes a burst of large messages in pieces, so that a nearly full disk takes some', async () => {
    const { log, scheduler, folder } = setUp(SourceLog);
    let room = 2 ** 19;
    folder.claim = (bytes) => {
      if (bytes > room) throw new Error('the disk is full');
      room -= bytes;
    };
    for (let i = 0; i < 40; i++) void log.accept({ topic: 'a', payload: Buffer.alloc(50_000) });
    await scheduler.run(1);
    expect([log.highWaterMark > 0, log.full]).toEqual([true, true]);
  });

  it('rejects a value that cannot be stored, and keeps those beside it', async () => {
    const { log, scheduler, rejected } = setUp(SourceLog);
    for (const value of [1, Symbol('no'), 2]) void log.accept(value);
    await scheduler.run(1);
    expect([valuesOf(log), rejected]).toEqual([[1, 2], [expect.stringContaining('cannot be serialised')]]);
  });

  it.each(['its own', 'an earlier'])('syncs what %s process wrote within the interval', async (writer) => {
    for (let seed = 0; seed < 10; seed++) {
      const world = simulated(seed);
      const first = setUp(SourceLog, 'wait', world);
      first.folder.close();
      if (writer === 'its own') void first.log.accept('reading');
      else {
        first.log.log.append([['reading', 0]]);
        first.log.log.sync = async () => {};
        setUp(SourceLog, 'wait', world).folder.close();
      }
      await world.scheduler.run(LAZY_SYNC_MS + 10);
      world.disk.cutPower();
      expect(valuesOf(setUp(SourceLog, 'wait', world).log)).toEqual(['reading']);
    }
  });
});

describe("a buffer's log", () => {
  const tuple = (value) => new Tuple(value, 'key', { log: 'origin', position: 0, at: 0 }, 0);

  it('releases records only at a checkpoint, and takes back those after it', async () => {
    const { log, scheduler } = setUp(BufferLog);
    void log.add(tuple('kept'));
    await scheduler.run(1);
    const sealed = log.seal();
    void log.add(tuple('taken back'));
    await scheduler.run(10);
    expect([log.highWaterMark, log.log.end]).toEqual([0, 2]);
    log.rewind(await sealed);
    expect([log.highWaterMark, log.log.end]).toEqual([1, 1]);
    expect(log.tupleAt(log.log.read(0), 0)).toEqual(tuple('kept'));
  });

  it('skips the repeats of what a lost checkpoint released, even if their recovery is itself interrupted', async () => {
    const { log, scheduler } = setUp(BufferLog);
    async function checkpointAfter(...positions) {
      for (const position of positions)
        void log.add(new Tuple(position, 'key', { log: 'origin', position, at: 0 }, 0));
      await scheduler.run(1);
      const sealed = log.seal();
      await scheduler.run(10);
      log.release(await sealed);
      return sealed;
    }
    const older = await checkpointAfter(0);
    await checkpointAfter(1, 2);
    log.rewind(older);
    log.rewind(await checkpointAfter(1));
    await checkpointAfter(2, 3);
    expect([...log.log.batchesFrom(0)].flatMap(({ records }) => records.map(([value]) => value))).toEqual([
      0, 1, 2, 3,
    ]);
  });

  it('goes past its cap sooner than hold up the barrier that would release it', async () => {
    const { log, scheduler } = setUp(BufferLog);
    while (log.log.bytes <= CAP) {
      void log.add(tuple(KILOBYTE));
      await scheduler.run(1);
    }
    expect(log.full).toBe(false);
    log.release(log.log.offsetAt(log.log.end));
    expect(log.full).toBe(true);
  });
});

describe("a source's history", () => {
  const HOUR = 3_600_000;
  const filesOf = ({ folder }) => folder.list().filter((name) => /\.(log|kept)$/.test(name));
  const bytesOf = (scene) => filesOf(scene).reduce((sum, name) => sum + scene.folder.size(name), 0);

  /** Logs `count` kilobytes, and checkpoints after each. */
  async function process({ log, scheduler }, count, each = () => {}) {
    for (let i = 0; i < count; i++) {
      void log.accept(KILOBYTE);
      await scheduler.run(1);
      log.trim(log.log.offsetAt(log.log.end));
      each();
    }
  }

  async function withHistory(whenFull = 'wait', keepMs = HOUR) {
    const scene = setUp(SourceLog, whenFull, simulated(), undefined, keepMs);
    await process(scene, 60);
    return scene;
  }

  it.each(['wait', 'dropOldest'])(
    'stays within the cap, and neither fills nor drops under %s',
    async (mode) => {
      const scene = await withHistory(mode);
      await process(scene, 200, () => {
        expect(bytesOf(scene)).toBeLessThanOrEqual(CAP);
        expect(scene.log.full).toBe(false);
      });
      const { bytes, keptBytes } = scene.log.status();
      expect([bytes + keptBytes, keptBytes > CAP / 2]).toEqual([bytesOf(scene), true]);
      expect([scene.meter.dropped, scene.warnings]).toEqual([0, []]);
    },
  );

  it('gives all of its room to a backlog', async () => {
    const { log, scheduler } = await withHistory();
    while (!log.full) {
      void log.accept(KILOBYTE);
      await scheduler.run(1);
    }
    expect(log.status()).toMatchObject({ keptBytes: 0, bytes: expect.toSatisfy((bytes) => bytes >= CAP) });
  });

  it('expires with no input', async () => {
    const { log, scheduler } = await withHistory('wait', 60_000);
    await scheduler.run(58_000);
    expect(log.status().keptBytes).toBeGreaterThan(CAP / 2);
    await scheduler.run(4_000);
    expect(log.status().keptBytes).toBe(0);
  });

  it('is not kept if keepMs is 0', async () => {
    expect(filesOf(await withHistory('wait', 0))).toHaveLength(2);
  });

  it('frees what the disk is short of, with no input', async () => {
    const scene = await withHistory();
    const before = bytesOf(scene);
    scene.folder.shortfall = () => Math.max(0, bytesOf(scene) - (before - 10_000));
    await scene.scheduler.run(1_100);
    expect(before - bytesOf(scene)).toSatisfy((freed) => freed >= 10_000 && freed < 20_000);
  });

  it('makes way at once for a write that finds the disk full', async () => {
    const scene = await withHistory();
    scene.folder.claim = () => {
      if (bytesOf(scene) > CAP / 2) throw new Error('the disk is full');
    };
    await process(scene, 1);
    expect([scene.log.highWaterMark, scene.warnings]).toEqual([61, []]);
  });

  it('is not read again by a recovery that has no checkpoint', async () => {
    const first = await withHistory();
    first.folder.close();
    const { log } = setUp(SourceLog, 'wait', first, undefined, HOUR);
    expect(log.status().keptBytes).toBe(first.log.status().keptBytes);
    expect(log.resumeFrom(undefined)).toBe((await withHistory('wait', 0)).log.log.start);
  });
});
