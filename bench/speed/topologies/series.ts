// Parse → Kalman over many series that report in turn, so that every checkpoint finds most of them changed.
import { topology } from 'freshet';
import { isNumeric, kalman, senmlParse, series } from 'freshet/operators';
import { filter } from 'rxjs';
import { kalmanFilter } from '../../support/load/formulas.js';
import { bursts, expand, nowhere, setting, stopwatch } from './probe.js';

const [count, warmUp, tuples] = [setting('SERIES'), setting('WARM_UP'), setting('TUPLES')];
const payload = Buffer.from('[{"n":"temperature","v":21.5}]');
const model = kalmanFilter(0);
const estimates = Array.from({ length: Math.ceil(tuples / count) }, () => model(21.5));
const isRight = ({ value }: { value: number }, index: number): boolean =>
  Math.abs(value - estimates[Math.floor(index / count)]!) < 1e-9;

export default topology('series', (t) => {
  t.source('bursts', bursts(tuples))
    .pipe(
      'make',
      expand((index) => ({ topic: `sensors/${index % count}`, payload })),
    )
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe('kalman', kalman({ initialValue: 0 }))
    .pipe('time', stopwatch(warmUp, tuples, isRight))
    .sink('none', nowhere);
});
