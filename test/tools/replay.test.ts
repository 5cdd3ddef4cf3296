import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { defineOperator, defineSink, defineSource, topology } from 'freshet';
import { sessionWindow, silence, tumblingWindow } from 'freshet/operators';
import { map } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { trimClosedLogs } from '../../src/worker/logs/layout.js';
import { replay } from '../../src/tools/replay/replay.js';
import { replayScopeOf } from '../../src/tools/replay/scope.js';
import { DiskFolder } from '../../src/log/folder.js';
import { History } from '../../src/log/history.js';
import { Log } from '../../src/log/log.js';
import { HistoryReader } from '../../src/log/reader.js';
import { recordOpenPeriod } from '../../src/log/open-periods.js';
import { standInContext } from '../../src/api/stand-in-context.js';
import { tempDir } from '../support/basics.js';

const MINUTE = 60_000;
const T0 = Date.UTC(2026, 0, 1);
const minute = (n) => T0 + n * MINUTE;

const input = defineSource('input', { open() {} });
const nowhere = defineSink('nowhere', { open: () => ({ write: async () => {} }) });
const each = (work, spec) =>
  defineOperator('each', { implementations: { only: (ctx) => map((value) => work(value, ctx)) }, ...spec });

/** Each batch gets a segment of its own. */
function openLog(dataDir, source = 'in') {
  const folder = new DiskFolder(join(dataDir, 'site', 'logs', `source-${source}`));
  return Log.open(folder, { maxBytes: 8, session: source.padEnd(8, '0').slice(0, 8), warn() {} });
}

/** Writes `[value, at]` records, of a run that was up in `uptimes`. */
function logged(records, { dataDir = tempDir(), source, uptimes = [[T0, minute(1_000)]], lost = [] } = {}) {
  const log = openLog(dataDir, source);
  for (const [from, until] of uptimes) recordOpenPeriod(log.folder, from)(until);
  for (const record of records) log.append([record]);
  log.folder.close();
  for (const position of lost) rmSync(join(log.folder.path, `${String(position).padStart(16, '0')}.log`));
  return dataDir;
}

/** A reading each minute, which arrives a second later. Its clock is `skew` ahead. */
const readings = (from, to, skew = 0) =>
  Array.from({ length: to - from }, (_, i) => [
    { sensor: 'a', name: 'n', time: minute(from + i) + skew, value: 1 },
    minute(from + i) + 1_000,
  ]);

async function replayed(build, dataDir, from, to, { warmFrom = -Infinity, ...choices } = {}) {
  const scope = replayScopeOf(topology('site', build), { dataDir, sinks: [], effects: false, ...choices });
  const seen = { results: [], gaps: [], rejected: [], warnings: scope.warnings };
  const outcome = await replay(scope, {
    from: minute(from),
    to: minute(to),
    warmFrom,
    scratch: tempDir(),
    signal: new AbortController().signal,
    contextOf: ({ name }) => standInContext({ step: name }),
    sinkOf: () =>
      defineSink('capture', { open: () => ({ write: async (batch) => void seen.results.push(...batch) }) }),
    warn: (message) => seen.warnings.push(message),
    onRejected: (step, reason) => seen.rejected.push([step, reason]),
    onGap: (_, gap) => seen.gaps.push(gap),
    onProgress() {},
  });
  return { ...seen, ...outcome, values: seen.results.map(({ value }) => value) };
}

describe('windows', () => {
  const windows = (t) =>
    t
      .source('in', input)
      .keyBy(({ sensor }) => sensor)
      .pipe('tens', tumblingWindow({ sizeMs: 10 * MINUTE }));
  const minutesAndSum = each(({ start, sum }) => [((start - T0) / MINUTE + 1e7) % 1_000, sum]);
  const sums = (t) => windows(t).pipe('shape', minutesAndSum).sink('out', nowhere);

  it.each([0, -1_000 * MINUTE, 5_000 * MINUTE])(
    'are whole or left out, with a clock %i ms ahead',
    async (skew) => {
      const dataDir = logged(readings(0, 60, skew));
      const { values, leftOut } = await replayed(sums, dataDir, 5, 35);
      expect(values).toEqual([
        [10, 10],
        [20, 10],
      ]);
      expect(leftOut).toMatchObject([{ step: 'tens', reason: 'cut', count: 2 }]);
      expect(await replayed(sums, dataDir, 10, 30)).toMatchObject({ values, leftOut: [] });
    },
  );

  it.each([0, -1_000 * MINUTE])(
    'are left out where input is no longer kept, with a clock %i ms ahead',
    async (skew) => {
      const dataDir = logged(readings(0, 50, skew), { lost: [0, 1, 2, 25] });
      const { values, gaps } = await replayed(sums, dataDir, 0, 60);
      expect(values).toEqual([
        [10, 10],
        [30, 10],
        [40, 10],
      ]);
      expect(gaps).toEqual([
        { since: -Infinity, until: minute(3) + 1_000 },
        { since: minute(24) + 1_000, until: minute(26) + 1_000 },
      ]);
    },
  );

  it('are left out if warming starts inside them', async () => {
    const { values } = await replayed(sums, logged(readings(0, 30)), 15, 30, { warmFrom: minute(15) });
    expect(values).toEqual([[20, 10]]);
  });

  it('stay open if they were when the run stopped', async () => {
    const dataDir = logged(readings(0, 15), { uptimes: [[T0, minute(15)]] });
    expect((await replayed(sums, dataDir, 0, 500)).values).toEqual([[0, 10]]);
  });

  it('wait through the time that the run was down', async () => {
    const backlog = readings(15, 21).map(([value]) => [value, minute(100) + 1_000]);
    const uptimes = [
      [T0, minute(15)],
      [minute(100), minute(101)],
    ];
    const { results } = await replayed(
      (t) => windows(t).sink('out', nowhere),
      logged([...readings(0, 15), ...backlog], { uptimes }),
      0,
      500,
    );
    expect(results.map(({ value }) => [value.sum, value.revision ?? 0])).toEqual([
      [10, 0],
      [10, 0],
    ]);
  });

  it('are given once, as late data has amended them, or left out if that came after the range', async () => {
    const late = [{ sensor: 'a', name: 'n', time: minute(3.5), value: 5 }, minute(20.5)];
    const dataDir = logged([...readings(0, 21), late, ...readings(21, 30)]);
    const startsAndSums = async (to) => (await replayed(sums, dataDir, 0, to)).values.map(String);
    expect(await startsAndSums(20)).toEqual(['10,10']);
    expect(await startsAndSums(25)).toEqual(['10,10', '0,15']);
  });

  it('follow a device whose clock is stuck, by its arrival', async () => {
    const stuck = readings(0, 40).map(([reading, at], i) => [
      { ...reading, time: T0 - 500 * MINUTE, value: i },
      at,
    ]);
    expect((await replayed(sums, logged(stuck), 15, 35)).values).toEqual([[20, 245]]);
  });

  it('that are sessions are given once, as late data has merged them, or left out', async () => {
    const sessions = (t) =>
      t
        .source('in', input)
        .keyBy(({ sensor }) => sensor)
        .pipe('bursts', sessionWindow({ gapMs: 3 * MINUTE }))
        .pipe('shape', minutesAndSum)
        .sink('out', nowhere);
    const bridge = [{ sensor: 'a', name: 'n', time: minute(4), value: 10 }, minute(30)];
    const dataDir = logged([...readings(0, 3), ...readings(6, 8), ...readings(20, 24), bridge]);
    const given = async (from, to) => (await replayed(sessions, dataDir, from, to)).values.map(String);
    expect(await given(0, 40)).toEqual(['20,4', '0,15']);
    expect(await given(0, 25)).toEqual(['20,4']);
    expect(await given(5, 40)).toEqual(['20,4']);
    expect(await given(0, 22)).toEqual([]);
  });

  it('of windows are whole or left out', async () => {
    const nested = (t) =>
      windows(t)
        .pipe(
          'reading',
          each(({ start, sum }) => ({ time: start, value: sum })),
        )
        .pipe('thirties', tumblingWindow({ sizeMs: 30 * MINUTE }))
        .pipe('shape', minutesAndSum)
        .sink('out', nowhere);
    expect((await replayed(nested, logged(readings(0, 120)), 5, 85)).values).toEqual([[30, 30]]);
  });
});

it('warms state on earlier input, and gives only the results of the range, with their ids', async () => {
  const count = each((_, { state }) => (state.set((state.get() ?? 0) + 1), state.get()), { state: {} });
  const build = (t) => t.source('in', input).pipe('count', count).sink('out', nowhere);
  const { results, records } = await replayed(build, logged(readings(0, 10)), 5, 7);
  expect([records, results]).toMatchObject([
    2,
    [
      { id: 'in000000-5', value: 6 },
      { id: 'in000000-6', value: 7 },
    ],
  ]);
});

it('merges sources by arrival, and finds the log of a former name', async () => {
  const dataDir = logged([
    [1, minute(1)],
    [4, minute(4)],
  ]);
  logged(
    [
      [2, minute(2)],
      [3, minute(3)],
    ],
    { dataDir, source: 'old' },
  );
  const build = (t) =>
    t
      .source('in', input)
      .merge(t.source('new', input, { was: 'old' }))
      .sink('out', nowhere);
  expect((await replayed(build, dataDir, 0, 10)).values).toEqual([1, 2, 3, 4]);
});

it('fires the timers that were due in the range', async () => {
  const build = (t) =>
    t
      .source('in', input)
      .keyBy(({ sensor }) => sensor)
      .pipe('quiet', silence({ afterMs: 5 * MINUTE }))
      .sink('out', nowhere);
  const dataDir = logged(readings(10, 20));
  expect((await replayed(build, dataDir, 22, 30)).results).toMatchObject([{ now: minute(24) + 1_000 }]);
  expect((await replayed(build, dataDir, 0, 22)).results).toEqual([]);
});

it('reports the rejections of the range alone', async () => {
  const refuse = each((_, ctx) => ctx.reject('no'), { state: {} });
  const build = (t) => t.source('in', input).pipe('refuse', refuse).sink('out', nowhere);
  expect((await replayed(build, logged(readings(0, 10)), 5, 6)).rejected).toEqual([['refuse', 'no']]);
});

it('runs a step with effects only if allowed, and then only on the range', async () => {
  let calls = 0;
  const build = (t) => {
    const source = t.source('in', input);
    source.sink('out', nowhere);
    source
      .pipe(
        'upload',
        each(() => ++calls, { effects: true }),
      )
      .sink('uploaded', nowhere);
  };
  const dataDir = logged(readings(0, 10));
  const { warnings, values } = await replayed(build, dataDir, 5, 7);
  expect([calls, values.length, warnings]).toEqual([
    0,
    2,
    [expect.stringMatching(/^uploaded will get no.*--effects/)],
  ]);
  await expect(replayed(build, dataDir, 5, 7, { sinks: ['uploaded'] })).rejects.toThrow('give --effects');
  await replayed(build, dataDir, 5, 7, { effects: true });
  expect(calls).toBe(2);
});

it('says where to go for a log that is not here, and names the sinks that there are', async () => {
  const build = (t) => t.source('in', input).sink('out', nowhere);
  await expect(replayed(build, tempDir(), 0, 1)).rejects.toThrow('on a remote node, replay there');
  await expect(replayed(build, tempDir(), 0, 1, { sinks: ['db'] })).rejects.toThrow('no sink "db", only out');
});

it('holds state and windows for more keys than stay in memory', async () => {
  const KEYS = 17_000;
  const dataDir = tempDir();
  const log = openLog(dataDir);
  recordOpenPeriod(log.folder, T0)(minute(100));
  for (const n of [0, 1])
    log.append(Array.from({ length: KEYS }, (_, key) => [{ key, time: minute(n), value: key }, minute(n)]));
  log.folder.close();
  const build = (t) =>
    t
      .source('in', input)
      .keyBy(({ key }) => key)
      .pipe('tens', tumblingWindow({ sizeMs: 10 * MINUTE }))
      .sink('out', nowhere);
  const { values } = await replayed(build, dataDir, 0, 10);
  expect([values.length, values.every(({ key, sum }) => sum === 2 * key)]).toEqual([KEYS, true]);
}, 60_000);

it('reads a log that is appended to, kept and deleted meanwhile, and changes nothing', () => {
  const log = openLog(tempDir());
  const { path } = log.folder;
  const history = new History(log.folder);
  const reader = new HistoryReader(path);
  const next = () => reader.next()?.first;
  const files = () => readdirSync(path).map((name) => [name, readFileSync(join(path, name), 'hex')]);
  for (let i = 0; i < 8; i++) log.append([[i, minute(i)]]);
  reader.seek(minute(1.5));
  log.trim(6, (segment) => history.add(segment, T0));
  expect([next(), next()]).toEqual([1, 2]);
  history.fit(history.bytes / 3);
  const before = files();
  expect([next(), next(), next(), next(), next()]).toEqual([4, 5, 6, 7, undefined]);
  expect(files()).toEqual(before);
  log.append([[8, minute(8)]]);
  expect(next()).toBe(8);
  reader.close();
  log.folder.close();
});

it("frees a short disk of a stopped topology's kept input, and of nothing else", () => {
  const dataDir = tempDir();
  const [open, stopped] = ['open', 'stopped'].map((source) => {
    const log = openLog(dataDir, source);
    const history = new History(log.folder);
    for (let i = 0; i < 4; i++) log.append([[i, T0]]);
    log.trim(3, (segment) => history.add(segment, T0 + segment.first));
    return log.folder;
  });
  const firstsIn = (folder) =>
    folder
      .list()
      .sort()
      .map((name) => parseInt(name))
      .filter(Number.isInteger);
  stopped.close();
  trimClosedLogs(dataDir, 1);
  expect(firstsIn(stopped)).toEqual([1, 2, 3, 4]);
  trimClosedLogs(dataDir, Infinity);
  expect([firstsIn(open), firstsIn(stopped)]).toEqual([
    [0, 1, 2, 3, 4],
    [3, 4],
  ]);
  open.close();
});
