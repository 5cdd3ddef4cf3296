import { defineSink, defineSource, topology } from 'freshet';
import { blockAverage, isNumeric, kalman, type Message, senmlParse, series } from 'freshet/operators';
import { filter } from 'rxjs';
import { LocalRun } from '../../src/testing/local-run.js';
import { blockMean, kalmanFilter, perKey } from '../support/load/formulas.js';
import { timeOf } from '../support/load/jobs.js';
import { type Entry, generatedRows } from '../support/load/rows.js';
import { median, type Section } from '../support/report.js';
import { type Effort, inRounds } from './effort.js';

const PASSES = 3;

/** Handles messages, and gives the sum of the averages. */
type Side = (messages: Message[]) => Promise<number> | number;

const plainLoop: Side = (messages) => {
  const seriesOf = perKey(() => ({ smooth: kalmanFilter(), mean: blockMean() }));
  let sum = 0;
  for (const { payload } of messages) {
    const { e } = JSON.parse((payload as Buffer).toString()) as { e: Entry[] };
    const sensor = e.find(({ n }) => n === 'source')!.sv;
    for (const { n, v } of e) {
      if (v === undefined) continue;
      const { smooth, mean } = seriesOf(`${sensor}\0${n}`);
      sum += mean(smooth(Number(v))) ?? 0;
    }
  }
  return sum;
};

const engine: Side = async (messages) => {
  let sum = 0;
  const averages = topology('averages', (t) => {
    t.source('rows', defineSource<Message>('rows', { open() {} }))
      .pipe('parse', senmlParse({ sensorField: 'source' }))
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('kalman', kalman())
      .pipe('average', blockAverage())
      .pipe(
        'sum',
        filter(({ value }) => ((sum += value), false)),
      )
      .sink('none', defineSink('none', { open: () => ({ write: () => Promise.resolve() }) }));
  });
  const run = new LocalRun(averages);
  await run.start();
  for (const message of messages) run.push('rows', message);
  await run.settle();
  run.stop();
  return sum;
};

export async function inProcess({ rounds, scale }: Effort): Promise<Section> {
  const rows = await generatedRows();
  const messages = Array.from({ length: rows.length * PASSES * scale }, (_, index) => ({
    topic: 'sensors/feed',
    payload: Buffer.from(rows[index % rows.length]!.at(timeOf(index))),
  }));
  const samples = await inRounds(rounds + 2, [engine, plainLoop], async (side) => {
    const start = performance.now();
    const sum = await side(messages);
    return { sum, rate: (1_000 * messages.length) / (performance.now() - start) };
  });
  const sums = samples.flat().map(({ sum }) => sum);
  if (sums.some((sum) => !(Math.abs(sum / sums[0]! - 1) < 1e-9))) throw new Error('the averages differ');
  const [ours, plain] = samples.map((side) => median(side.map(({ rate }) => rate))) as [number, number];
  return {
    title: 'Inside one process',
    method:
      'Parse → Kalman → average over SYS rows, with no broker or log. The plain loop is `JSON.parse` and one Map: ' +
      'it validates nothing and keeps no metrics. Both must reach the same sum.',
    header: ['', 'rows/s'],
    rows: [
      ["Freshet's tasks", ours],
      ['A plain loop', plain],
    ],
    targets: [
      { what: "in one process: speed ÷ a plain loop's", figure: ours / plain, bound: 'at least', limit: 0.6 },
    ],
    samples,
  };
}
