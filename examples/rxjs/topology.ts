// Publishes the change in each series. Of a burst of readings, only the last counts.
import { topology } from 'freshet';
import { fromMqtt, isNumeric, senmlParse, series, toMqtt, type NumericReading } from 'freshet/operators';
import { debounceTime, filter, map, pairwise, pipe } from 'rxjs';

export default topology('differences', (t) => {
  t.source('sensors', fromMqtt('sensors/#'))
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe(
      'difference',
      pipe(
        debounceTime<NumericReading>(500),
        pairwise(),
        map(([before, now]) => ({ ...now, value: now.value - before.value })),
      ),
      { parallelism: 4 },
    )
    .sink('differences', toMqtt());
});
