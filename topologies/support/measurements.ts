import { emitEach } from 'freshet';
import { RIOTBENCH_ID_FIELDS, type NumericReading, type Row } from 'freshet/operators';

/** Numbers that say who, where or when. Their average means nothing. */
const METADATA = new Set([
  ...RIOTBENCH_ID_FIELDS,
  ...['hack_license', 'label', 'timestamp'],
  ...['latitude', 'longitude', 'lat', 'lon', 'lng'],
  ...['pickup_latitude', 'pickup_longitude', 'dropoff_latitude', 'dropoff_longitude'],
]);

/** A row's numbers, other than its metadata. */
export const measurements = emitEach<Row, NumericReading>(({ sensor, time, values }, emit) => {
  for (const name of Object.keys(values)) {
    const value = values[name];
    if (typeof value === 'number' && !METADATA.has(name)) emit({ sensor, name, time, value });
  }
});
