// The history on a real disk, with a clock and samples that the test controls.
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Histogram } from '../../src/platform/metrics/histogram.js';
import { History } from '../../src/server/history/history.js';
import { Series } from '../../src/server/history/series.js';
import { tempDir } from '../support/basics.js';
import { onCleanup } from '../support/cleanup.js';
import { smallDisk } from '../support/small-disk.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const START = Date.UTC(2026, 0, 1);

function sampleOf({ rate = 100, ms = 10, backlog = 0 } = {}) {
  const histogram = new Histogram();
  histogram.record(ms, rate);
  const gauges = { backlog, cpu: 12.5, hostCpu: 40, hostRam: 30, rssBytes: 2 ** 27 };
  const latencies = { latency: histogram.percentiles(), histograms: [histogram.toData()] };
  return { input: rate, output: rate, rejected: 0, ...gauges, ...latencies };
}

async function open(folder = tempDir(), now = START) {
  const time = { now, monotonic: 0 };
  const warnings = [];
  let [timer, next] = [];
  const clock = {
    now: () => time.now,
    monotonic: () => time.monotonic,
    after: (ms, action) => ((timer = { ms, action }), () => {}),
    defer: (action) => action(),
  };
  const history = new History(folder, clock, (message) => warnings.push(message));
  onCleanup(() => history.close());
  history.record(() => sampleOf(next));
  const read = (range) => history.read({ from: 0, to: Infinity, ...range });
  await read();
  return {
    ...{ history, folder, time, warnings, read },
    run(seconds, sample, lateMs = 0) {
      next = sample;
      for (let i = 0; i < seconds; i++) {
        time.now += timer.ms + lateMs;
        time.monotonic += timer.ms + lateMs;
        timer.action();
      }
    },
    /** What a `kill -9` would leave now. */
    killed() {
      const copy = tempDir();
      cpSync(folder, copy, { recursive: true, filter: (path) => !path.endsWith('/lock') });
      return copy;
    },
  };
}

const filesIn = (folder) => readdirSync(folder).filter((name) => name.endsWith('.log'));
const bytesIn = (folder) => filesIn(folder).reduce((all, name) => all + statSync(join(folder, name)).size, 0);
const near = (value) => expect.toSatisfy((got) => Math.abs(got / value - 1) < 0.025);

describe('the history', () => {
  it('has a point a second for an hour, and before that minutes that keep spikes and true percentiles', async () => {
    const { run, read, folder } = await open();
    run(58);
    run(1, { rate: 2_000, ms: 500, backlog: 777 });
    run(1, { rate: 1, ms: 9_000 });
    run(3_660);
    const { points } = await read();
    expect(points.map(({ spanMs }) => spanMs)).toEqual([MINUTE, MINUTE, ...Array(3_600).fill(1_000)]);
    expect(points.every(({ time }, i) => i === 0 || time === points[i - 1].time + points[i - 1].spanMs)).toBe(
      true,
    );
    expect(points[0]).toMatchObject({
      ...{ time: START, inputRate: near(7_801 / 60), peakInputRate: 2_000, backlog: 777 },
      latency: { p50: near(10), p99: near(500), max: near(9_000) },
    });
    expect(points.at(-1)).toMatchObject({
      outputRate: 100,
      cpu: 12.5,
      rssBytes: 2 ** 27,
      latency: { p99: near(10) },
    });

    // The spike's 2,001 results are under 1% of the hour's.
    const [hour, rest] = (await read({ stepMs: HOUR })).points;
    expect(hour).toMatchObject({ backlog: 777, latency: { p99: near(10), max: near(9_000) } });
    expect(rest).toMatchObject({ time: START + HOUR, inputRate: 100 });
    expect((await read({ from: START + HOUR, to: START + HOUR + 2_000 })).points).toHaveLength(3);
    expect(24 * (bytesIn(join(folder, 'seconds')) + bytesIn(join(folder, 'minutes')))).toBeLessThan(4e6);
  });

  it('keeps the open minute and the events of a killed process, and leaves a gap', async () => {
    const first = await open();
    first.run(70);
    first.run(10, { ms: 300, backlog: 5 });
    const event = { time: first.time.now, kind: 'move', message: 'moving' };
    first.history.addEvent(event);
    first.history.addEvent({ ...event, decision: { figures: [], effects: [] } });

    const second = await open(first.killed(), START + 100_000);
    second.run(10);
    const { points, events } = await second.read();
    expect(points.slice(79, 81).map(({ time }) => time - START)).toEqual([79_000, 100_000]);
    expect(events).toEqual([{ ...event, decision: { figures: [], effects: [] } }]);

    second.history.close();
    const { points: minutes } = await (await open(second.folder, START + DAY)).read();
    expect(minutes).toMatchObject([
      { time: START },
      { inputRate: 100, backlog: 5, latency: { p50: near(10), p99: near(300) } },
    ]);
  });

  it('fills in for a late sample, but not for a long pause', async () => {
    const { run, read } = await open();
    run(1, { rate: 300 }, 2_000);
    run(1, { rate: 0 }, 20_000);
    expect((await read()).points.map(({ time, inputRate }) => [time - START, inputRate])).toEqual([
      [0, 100],
      [1_000, 100],
      [2_000, 100],
      [23_000, 0],
    ]);
  });

  it('stays in order, and loses nothing, when the clock steps', async () => {
    const { run, read, time } = await open();
    run(100);
    time.now -= 30_000;
    run(40, { rate: 7 });
    for (const stepMs of [3_650 * DAY, -3_650 * DAY, -START, START]) {
      time.now += stepMs;
      run(5);
    }
    const { points } = await read({ from: START, to: START + 110_000 - 1 });
    expect(points.map(({ inputRate }) => inputRate)).toEqual([...Array(70).fill(100), ...Array(40).fill(7)]);
  });

  it('skips what is damaged', async () => {
    const { run, killed, time } = await open();
    run(100);
    const folder = killed();
    const file = join(folder, 'seconds', filesIn(join(folder, 'seconds'))[0]);
    writeFileSync(file, readFileSync(file).fill(255, 500, 510).subarray(0, -3));
    const again = await open(folder, time.now);
    again.run(10);
    const { points } = await again.read();
    expect(points.length).toSatisfy((count) => count >= 95 && count < 110);
    expect(points.every(({ inputRate }) => inputRate === 100)).toBe(true);
  });

  it('warns once of a full disk, and writes what it held when there is room', async (context) => {
    const disk = smallDisk(context);
    const { run, warnings, killed, time } = await open(join(disk, 'history'));
    writeFileSync(join(disk, 'filler'), Buffer.alloc(950_000));
    run(100);
    rmSync(join(disk, 'filler'));
    run(20);
    expect(warnings).toEqual([expect.stringMatching(/history cannot be stored .* is full/)]);
    expect((await (await open(killed(), time.now)).read()).points.length).toBeGreaterThan(115);
  });

  it.each([
    ['age', 10, (files) => files === 8],
    ['size', 200_000, (files, bytes) => files > 1 && bytes <= 2 ** 20],
  ])('is bounded by %s', (_, length, holds) => {
    const folder = tempDir();
    const series = new Series(folder, {
      slotMs: DAY,
      keepMs: 7 * DAY,
      maxBytes: 2 ** 20,
      timeOf: ([time]) => time,
    });
    for (let day = 0; day < 30; day++) {
      series.add([day * DAY, 'x'.repeat(length)]);
      series.flush();
    }
    series.close();
    expect(holds(filesIn(folder).length, bytesIn(folder))).toBe(true);
    expect(parseInt(filesIn(folder).at(-1))).toBe(29 * DAY);
  });
});
