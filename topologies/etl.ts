// RIoTBench's ETL: one cleaned row for each row that comes in. It fills the table that TRAIN reads.
//
// sensors → parse → known → split → ranges → interpolate → join → annotate ┬ identify → to-senml → senml
//                                                                          └ rows → table
import { topology } from 'freshet';
import {
  citySensors,
  fromMqtt,
  interpolate,
  join,
  rangeFilter,
  RIOTBENCH_ID_FIELDS,
  rowParse,
  series,
  split,
  tableInsert,
  toMqtt,
  toSenml,
  type Row,
} from 'freshet/operators';
import { map } from 'rxjs';
import { INTERPOLATED, RANGES, TABLE } from './support/datasets.js';
import { knownSensors, sensorDetails } from './support/site.js';

/** TRAIN reads only the newest rows. A day of the simulated city is about 6 GB. */
const KEEP_ROWS_MS = 24 * 3_600_000;

/** All packs share one topic, so a sensor that was known only by its own topic is named in `source`. */
const identify = map((row: Row): Row => {
  if (RIOTBENCH_ID_FIELDS.some((field) => (row.values[field] ?? null) !== null)) return row;
  // Set in two moves, so that `source` comes first and a null one in the row does not win.
  const values: Row['values'] = { source: null, ...row.values };
  values.source = row.sensor;
  return { ...row, values };
});

export default topology(
  'etl',
  (t) => {
    const cleaned = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', rowParse({ sensorField: RIOTBENCH_ID_FIELDS, keepNulls: true }))
      .pipe('known', knownSensors(), { on: 'edge' })
      .pipe('split', split())
      .pipe('ranges', rangeFilter({ ranges: RANGES, outside: 'blank' }))
      .keyBy(series)
      .pipe('interpolate', interpolate({ names: INTERPOLATED }))
      .keyBy(({ row }) => row)
      .pipe('join', join({ maxWaitMs: 60_000 }))
      .pipe('annotate', sensorDetails(), { on: 'edge' });

    cleaned
      .pipe('identify', identify)
      .pipe('to-senml', toSenml({ baseName: false }))
      .sink('senml', toMqtt());

    // The buffer keeps a stalled database from delaying the packs.
    cleaned
      .buffer('rows', { on: 'edge' })
      .sink('table', tableInsert({ table: TABLE, keepMs: KEEP_ROWS_MS }), { on: 'cloud' });
  },
  { simulate: citySensors() },
);
