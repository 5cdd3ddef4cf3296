// Parse → Kalman over many series, for a run that is killed. Each reading carries its round, which decides its estimate.
import { defineSource, emitEach, topology } from 'freshet';
import { isNumeric, kalman, type NumericReading, senmlParse, series } from 'freshet/operators';
import { filter } from 'rxjs';
import { kalmanFilter } from '../../support/load/formulas.js';
import { BURST, expand, nowhere, setting } from './probe.js';

const [count, tuples] = [setting('SERIES'), setting('TUPLES')];
const START_S = 1_700_000_000;
const valueIn = (round: number): number => 20 + 7 * round;
const rounds = [...Array(Math.ceil(tuples / count)).keys()];
const payloads = rounds.map((round) =>
  Buffer.from(JSON.stringify([{ n: 't', v: valueIn(round), t: START_S + round }])),
);
const model = kalmanFilter();
const estimates = rounds.map((round) => model(valueIn(round)));

/** Logs all its input in the first run, and none in the next. */
const bursts = defineSource<number>('bursts', {
  open(context) {
    if (context.recent().length > 0) return;
    for (let first = 0; first < tuples; first += BURST) void context.accept(first);
  },
});

/** Prints how far it has come, and how many results this process has checked. */
function check() {
  let [checked, wrong] = [0, 0];
  return emitEach<NumericReading, never>(({ sensor, time, value }) => {
    const round = time / 1_000 - START_S;
    if (!(Math.abs(value - estimates[round]!) < 1e-9)) wrong++;
    const reached = round * count + Number(/\d+$/.exec(sensor)![0]) + 1;
    if (++checked === 1 || reached % (20 * BURST) === 0 || reached === tuples)
      console.log(`progress ${JSON.stringify({ reached, checked, wrong })}`);
  });
}

export default topology('recovering', (t) => {
  t.source('bursts', bursts)
    .pipe(
      'make',
      expand((index) => ({
        topic: `sensors/${index % count}`,
        payload: payloads[Math.floor(index / count)]!,
      })),
    )
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe('kalman', kalman())
    .pipe('check', check())
    .sink('none', nowhere);
});
