// Smooths every number that arrives on sensors/#, and raises an alert when one stays high.
import { topology } from 'freshet';
import { fromMqtt, homeSensors, isNumeric, kalman, senmlParse } from 'freshet/operators';
import { series, threshold, toMqtt } from 'freshet/operators';
import { filter } from 'rxjs';

export default topology(
  'home',
  (t) => {
    const smoothed = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('smooth', kalman());

    smoothed.sink('smoothed', toMqtt());
    smoothed.pipe('high', threshold({ above: 30, holdMs: 60_000 })).sink('alerts', toMqtt());
  },
  { simulate: homeSensors() },
);
