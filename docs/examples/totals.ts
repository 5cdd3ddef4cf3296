// Hourly energy totals in PostgreSQL. Each meter publishes the watt-hours that it has counted since its last report.
import { topology } from 'freshet';
import { fromMqtt, isNumeric, senmlParse, toPostgres, tumblingWindow } from 'freshet/operators';
import { filter, map } from 'rxjs';

const WH_PER_KWH = 1_000;

// #region topology
export default topology('energy', (t) => {
  t.source('meters', fromMqtt('meters/+'))
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .pipe(
      'kwh',
      map((reading) => ({ ...reading, value: reading.value / WH_PER_KWH })),
    )
    .keyBy(({ sensor }) => sensor)
    .pipe('hours', tumblingWindow({ sizeMs: 3_600_000 }))
    .sink(
      'totals',
      toPostgres({
        url: { env: 'DATABASE_URL' },
        table: 'totals',
        row: ({ key, start, sum }) => ({ meter: key, hour: start, kwh: sum }),
      }),
    );
});
// #endregion
