// `smooth`, with an asynchronous step of BENCH_DELAY_MS before its sink if that is set.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineOperator, topology } from 'freshet';
import {
  fromMqtt,
  isNumeric,
  kalman,
  type NumericReading,
  senmlParse,
  series,
  toMqtt,
} from 'freshet/operators';
import { filter } from 'rxjs';
import { setting } from './probe.js';

const delayMs = setting('DELAY_MS');

const wait = defineOperator<NumericReading, NumericReading>('wait', {
  implementations: {
    timer: (context) => context.async((reading) => sleep(delayMs, reading), { concurrency: 64 }),
  },
});

export default topology('delayed', (t) => {
  const smoothed = t
    .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe('kalman', kalman());
  (delayMs ? smoothed.pipe('wait', wait) : smoothed).sink('smoothed', toMqtt(), { on: 'cloud' });
});
