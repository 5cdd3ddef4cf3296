// RIoTBench's STATS.
//
// sensors → parse ┬ measurements ┬ block-average ───────┬ accumulate → plot → zip → compress → encrypt → store
//                 │              └ kalman → regression ─┤
//                 └ distinct-count ─────────────────────┘
import { topology } from 'freshet';
import {
  accumulate,
  blobUpload,
  blockAverage,
  citySensors,
  compress,
  distinctCount,
  encrypt,
  fromMqtt,
  kalman,
  plot,
  RIOTBENCH_ID_FIELDS,
  rowParse,
  series,
  slidingRegression,
  toMqtt,
  zip,
} from 'freshet/operators';
import { measurements } from './support/measurements.js';

/** Sensors come and go in a city, so a series that has been silent for this long is forgotten. */
const RETENTION = { ttlMs: 90 * 24 * 3_600_000 };
const KEEP_ARCHIVES_MS = 7 * 24 * 3_600_000;

export default topology(
  'stats',
  (t) => {
    const rows = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', rowParse({ sensorField: RIOTBENCH_ID_FIELDS }));
    const readings = rows.pipe('measurements', measurements).keyBy(series);

    const averages = readings.pipe('block-average', blockAverage(), RETENTION);
    const forecasts = readings
      .pipe('kalman', kalman(), RETENTION)
      .pipe('regression', slidingRegression(), RETENTION);
    const counts = rows.pipe('distinct-count', distinctCount());

    averages.sink('average', toMqtt({ batch: true }));
    forecasts.sink('forecast', toMqtt({ batch: true }));
    counts.sink('distinct', toMqtt({ batch: true }));

    // Results are thinned to a few charts before they leave the edge. The charts wait there on disk,
    // so that a slow uplink or store delays no live result.
    averages
      .keyBy(() => 'average')
      .merge(
        forecasts.keyBy(() => 'forecast'),
        counts.keyBy(() => 'distinct sensors'),
      )
      .pipe('accumulate', accumulate({ everyMs: 5_000 }), { on: 'edge' })
      .unkeyed()
      .buffer('charts', { on: 'edge', maxBytes: 256 * 2 ** 20, whenFull: 'dropOldest' })
      .pipe('plot', plot(), { on: 'cloud' })
      .pipe('zip', zip({ count: 100, maxWaitMs: 500 }))
      .pipe('compress', compress())
      .pipe('encrypt', encrypt())
      .pipe('store', blobUpload({ keepMs: KEEP_ARCHIVES_MS }), { on: 'cloud' })
      .sink('archive', toMqtt());
  },
  { simulate: citySensors() },
);
