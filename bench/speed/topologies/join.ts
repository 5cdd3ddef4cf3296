// Many series that report in turn, through `kalman` or `joinLatest`. Nothing is parsed, so that the step's cost shows.
import { defineSource, emitEach, topology } from 'freshet';
import { kalman, type NumericReading } from 'freshet/operators';
import { bursts, expand, nowhere, setting, stopwatch } from './probe.js';

const [count, warmUp, tuples] = [setting('SERIES'), setting('WARM_UP'), setting('TUPLES')];
/** The rounds of left tuples for each round of right ones: 0 for `kalman`, and Infinity for one round only. */
const period = setting('PERIOD');
/** Long enough for the right side to count as silent. */
const SILENCE_MS = 6_000;

const roundOf = (index: number): number => Math.floor(index / count);
const reading = (index: number): NumericReading => ({
  sensor: `sensors/${index % count}`,
  name: 'power',
  value: 1,
  time: roundOf(index),
});
const bySensor = ({ sensor }: NumericReading): string => sensor;
const combine = (left: NumericReading, right?: NumericReading): NumericReading => ({
  ...left,
  value: right?.time === left.time - (left.time % period) ? right.value : NaN,
});

// The last left tuples are answered by the round of right ones that follows them.
const input = bursts(period < Infinity ? tuples + count * (period + 1) : tuples);
const afterSilence = defineSource<number>('bursts', {
  open: (context) => void setTimeout(() => void input.open(context), SILENCE_MS),
});
const everyPeriod = emitEach<number, number>((first, emit) => roundOf(first) % period === 0 && emit(first));

export default topology('join', (t) => {
  const firsts = t.source('bursts', period < Infinity ? input : afterSilence);
  const rightFirsts = () =>
    period < Infinity ? firsts.pipe('some', everyPeriod) : t.source('once', bursts(count));
  const right = period > 0 && rightFirsts().pipe('right', expand(reading)).keyBy(bySensor);
  const left = firsts.pipe('left', expand(reading)).keyBy(bySensor);
  (right ? left.joinLatest('join', right, combine) : left.pipe('kalman', kalman()))
    .pipe(
      'time',
      stopwatch(warmUp, tuples, ({ value }) => value === 1),
    )
    .sink('none', nowhere);
});
