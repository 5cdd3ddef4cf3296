import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { DiskFolder } from '../../src/log/folder.js';
import { Log } from '../../src/log/log.js';
import { tempDir } from '../support/basics.js';
import { simulated } from '../support/in-process/simulated.js';

const FIRST = '0000000000000000.log';
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

/** A log on a simulated disk. Its segments hold an eighth of `maxBytes`. */
function setUp(maxBytes = 2 ** 20) {
  const { disk, process, scheduler } = simulated();
  const warnings = [];
  let [folder, openings] = [undefined, 0];
  const open = () => {
    folder?.close();
    folder = disk.openFolder(process, '/log');
    return Log.open(folder, {
      maxBytes,
      session: `session${openings++}`,
      warn: (text) => warnings.push(text),
    });
  };
  const log = open();
  const files = disk.folders.get('/log');
  const flip = (name, offset) => files.write(name, offset, [files.current.get(name)[offset] ^ 0xff]);
  return { log, open, files, flip, warnings, disk, scheduler };
}

function readAll(log) {
  const records = [];
  for (let position = log.start, batch; (batch = log.read(position));) {
    records.push(...batch.records.slice(Math.max(0, position - batch.first)));
    position = batch.first + batch.records.length;
  }
  return records;
}

const appendEach = (log, records) => records.forEach((record) => log.append([record]));

describe('a log', () => {
  it('keeps its records and its id on a real disk, and is open in one place at a time', async () => {
    const path = tempDir();
    const open = (session) =>
      Log.open(new DiskFolder(path), { maxBytes: 800, session, warn: expect.unreachable });
    const log = open('aaaaaaaa');
    appendEach(log, range(0, 20));
    expect(() => open('bbbbbbbb')).toThrow('already running');
    await log.close();
    const again = open('bbbbbbbb');
    expect([again.id, readAll(again), again.tail(2)]).toEqual(['aaaaaaaa', range(0, 20), [18, 19]]);
    await again.close();
  });

  it('gives its newest records from as many segments as they fill', () => {
    const { log } = setUp(800);
    appendEach(log, range(0, 20));
    expect([log.tail(15), log.tail(100)]).toEqual([range(5, 20), range(0, 20)]);
  });

  it('cuts off a tail that is torn at any byte, says so, and goes on', () => {
    for (const zeroed of [false, true]) {
      for (let lost = 1; lost < 29; lost++) {
        const { log, open, files, warnings } = setUp();
        appendEach(log, [1, 2, 3]);
        const { bytes } = log;
        files.truncate(FIRST, bytes - lost);
        if (zeroed) files.truncate(FIRST, bytes);
        open().append([4]);
        expect(readAll(open())).toEqual([1, 2, 4]);
        expect(warnings).toEqual([expect.stringMatching(/^cut a torn tail of \d+ bytes off \/log\//)]);
      }
    }
  });

  it('skips a damaged batch in the middle, and says how many records it held', () => {
    const { log, open, flip, warnings } = setUp();
    log.append([0]);
    log.append([1, 2]);
    flip(FIRST, log.bytes - 1);
    log.append([3]);
    expect(readAll(open())).toEqual([0, 3]);
    expect(warnings).toEqual(['2 records in /log are damaged or missing, and were skipped']);
  });

  it('never gives a wrong record, and loses only the damaged batch, whichever byte is damaged', () => {
    for (let offset = 0; offset < 4 * 29; offset++) {
      const { log, open, flip, warnings } = setUp(800);
      appendEach(log, range(0, 8));
      flip(FIRST, offset);
      expect(readAll(open())).toEqual(range(0, 8).toSpliced(Math.floor(offset / 29), 1));
      expect(warnings).toHaveLength(1);
    }
  });

  it('takes no image of a batch within a record for the next batch', () => {
    const other = setUp();
    appendEach(other.log, [0, 99]);
    const { log, open, flip } = setUp();
    log.append([[other.files.current.get(FIRST).subarray(29), 'x'.repeat(40)]]);
    appendEach(log, [1, 2]);
    flip(FIRST, 5);
    expect(readAll(open())).toEqual([1, 2]);
  });

  it.each([
    ['its last batch is cut short', (files, last) => files.truncate(last, 2 * 29 - 3), range(0, 9)],
    ['its last file is emptied', (files, last) => files.truncate(last, 0), range(0, 8)],
    ['its last file is deleted', (files, last) => files.current.delete(last), range(0, 8)],
    ['a middle file is deleted', (files) => files.current.delete('0000000000000004.log'), [0, 1, 2, 3, 8, 9]],
    [
      'every file is deleted',
      (files) => [0, 4, 8].forEach((n) => files.current.delete(`${FIRST.slice(0, 15)}${n}.log`)),
      [],
    ],
  ])('says how many synced records are lost, and reuses no position, if %s', async (_, damage, left) => {
    const { log, open, files, warnings, scheduler } = setUp(800);
    appendEach(log, range(0, 10));
    void log.sync();
    await scheduler.run(10);
    damage(files, '0000000000000008.log');
    open().append([10]);
    const reopened = open();
    expect([readAll(reopened), reopened.end]).toEqual([[...left, 10], 11]);
    expect(warnings).toEqual([
      `${10 - left.length} records in /log are damaged or missing, and were skipped`,
    ]);
  });

  it('keeps its id whichever byte of its metadata file is damaged', () => {
    for (let offset = 0; offset < 25; offset++) {
      const { log, open, flip, warnings } = setUp(800);
      appendEach(log, range(0, 20));
      log.trim(10);
      log.released = 12;
      flip('label', offset);
      expect(open()).toMatchObject({ id: log.id, released: 0, end: 20 });
      expect(warnings).toEqual(['/log/label was missing or damaged, and has been rebuilt']);
    }
  });

  it.each([
    ['has another id', Buffer.from('\x01elsewhat\0\0\0\0\0\0')],
    ['is empty', Buffer.alloc(0)],
  ])('knows its offsets, and no others, if it was trimmed and its metadata of format 1 %s', (_, metadata) => {
    const { log, open, files } = setUp(800);
    appendEach(log, range(0, 20));
    log.trim(10);
    const offset = open().offsetAt(15);
    files.current.delete(`id-${log.id}`);
    files.current.set('label', metadata);
    expect(open().positionOf({ logId: 'stranger', session: 'stranger', position: 3 })).toBeUndefined();
    expect(open().positionOf(offset)).toBe(15);
  });

  it('takes no sync for a success once the disk has dropped what a failed one held', async () => {
    const { disk, process } = simulated();
    const folder = disk.openFolder(process, '/log');
    const log = Log.open(folder, { maxBytes: 800, session: 'aaaaaaaa' });
    log.append([1]);
    folder.sync = vi.fn().mockRejectedValueOnce(new Error('input/output error')).mockResolvedValue();
    await expect(log.sync()).rejects.toThrow('input/output error');
    const intact = folder.read(FIRST, 0, 29);
    folder.write(FIRST, 0, Buffer.alloc(29));
    await expect(log.sync()).rejects.toThrow('has lost records');

    folder.write(FIRST, 0, intact);
    const write = vi.spyOn(folder, 'write');
    await log.sync();
    expect(write).toHaveBeenCalledWith(FIRST, 0, intact);
  });

  it('syncs the released position without the later records, and those once they are needed', async () => {
    const { log, scheduler } = setUp();
    const settle = (work) => Promise.all([work, scheduler.run(1_000)]);
    log.append([0]);
    await settle(log.sync());
    const sync = vi.spyOn(log.folder, 'sync');
    log.released = 1;
    log.append([1]);
    for (const position of [1, 1, 2]) await settle(log.syncUpTo(position));
    expect(sync.mock.calls).toEqual([[['label']], [[FIRST]]]);
  });

  it('syncs a real file that is deleted meanwhile', async () => {
    const folder = new DiskFolder(tempDir());
    folder.write(FIRST, 0, Buffer.from('bytes'));
    const synced = folder.sync([FIRST, FIRST]);
    folder.remove(FIRST);
    await synced;
    folder.close();
    expect(folder.list()).toEqual([]);
  });

  it('trims whole segments, and none that holds the position or follows it', () => {
    const { log, open } = setUp(800);
    appendEach(log, range(0, 20));
    log.trim(10);
    expect([log.start, log.bytes, readAll(open())]).toEqual([8, 12 * 29, range(8, 20)]);
  });

  it('truncates into a segment that a power cut has torn', () => {
    const { log, open, files } = setUp(800);
    appendEach(log, range(0, 6));
    files.truncate(FIRST, 2 * 29 + 10);
    const reopened = open();
    reopened.truncate(2);
    reopened.append([20, 30]);
    expect(readAll(open())).toEqual([0, 1, 20, 30]);
  });

  it('writes nothing of a batch that meets a full disk', () => {
    const { log, open, disk, warnings } = setUp();
    log.append([0]);
    disk.full = true;
    expect(() => log.append([1, 2])).toThrow('no space');
    disk.full = false;
    log.append([3]);
    expect([readAll(open()), warnings]).toEqual([[0, 3], []]);
  });

  it('keeps what was synced through a power cut', async () => {
    const { log, open, disk, scheduler } = setUp(800);
    appendEach(log, range(0, 10));
    void log.sync();
    await scheduler.run(10);
    appendEach(log, range(10, 20));
    disk.cutPower();
    expect(readAll(open()).slice(0, 10)).toEqual(range(0, 10));
  });

  it('takes no offset from another log, and none beyond what it found on opening', () => {
    const { log, open, files } = setUp();
    appendEach(log, [0, 1]);
    const offset = log.offsetAt(2);
    files.truncate(FIRST, 29);
    const reopened = open();
    reopened.append([5, 6]);
    expect(reopened.positionOf(offset)).toBe(1);
    expect(reopened.positionOf({ ...offset, logId: 'stranger' })).toBeUndefined();
  });

  it('refuses a newer format, and leaves the folder unlocked', () => {
    const { files, disk } = setUp();
    disk.folders.set('/newer', files);
    files.write('label', 0, [3]);
    const metadata = files.current.get('label');
    metadata.writeUInt32LE(crc32(metadata.subarray(0, -4)), metadata.length - 4);
    const { process } = simulated();
    const open = () => Log.open(disk.openFolder(process, '/newer'), { maxBytes: 800, session: 'aaaaaaaa' });
    expect(open).toThrow('needs a newer Freshet');
    expect(open).toThrow('needs a newer Freshet');
  });

  it('behaves as an array does, through appends, trims, truncations and reopenings', () => {
    const step = fc.tuple(fc.constantFrom('append', 'append', 'trim', 'truncate', 'reopen'), fc.nat(20));
    const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
      const world = setUp(800);
      let { log } = world;
      let [batches, next] = [[], 0];
      for (const [action, n] of steps) {
        const { start } = log;
        const position = batches.slice(0, n).flat().length;
        if (action === 'append') log.append(batches[batches.push(range(next, (next += 1 + (n % 4)))) - 1]);
        if (action === 'trim') log.trim(position);
        if (action === 'reopen') log = world.open();
        if (action === 'truncate' && position >= start) {
          log.truncate(position);
          batches = batches.slice(0, n);
        }
        expect(log.start).toBeLessThanOrEqual(action === 'trim' ? Math.max(start, position) : start);
        expect(readAll(log)).toEqual(batches.flat().slice(log.start));
      }
      expect(world.warnings).toEqual([]);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });
});
