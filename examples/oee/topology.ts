// Each machine's overall equipment effectiveness (OEE) for each shift.
import { topology } from 'freshet';
import {
  counterDelta,
  fromMqtt,
  isNumeric,
  senmlParse,
  series,
  timeInState,
  toMqtt,
} from 'freshet/operators';
import type { Reading } from 'freshet/operators';
import { filter, map } from 'rxjs';
import { oee, parts } from './oee.js';
import { machines } from './simulator.js';

// #region topology
const plan = {
  timezone: 'Europe/Berlin',
  shifts: [
    { name: 'early', start: '06:00', end: '14:00' },
    { name: 'late', start: '14:00', end: '21:30' },
    { name: 'night', start: '22:00', end: '06:00', days: ['mon', 'tue', 'wed', 'thu', 'fri'] },
  ],
} as const;
const isState = ({ name }: Reading) => name === 'state';
const state = (reading: Reading) => (isState(reading) ? reading.value : undefined);
const isCount = (reading: Reading) => ['good', 'scrap'].includes(reading.name);

export default topology(
  'oee',
  (t) => {
    const readings = t.source('machines', fromMqtt('machines/+')).pipe('parse', senmlParse());
    const made = readings
      .pipe('counts', filter(isCount))
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('made', counterDelta({ spread: plan }));
    readings
      .pipe('states', filter(isState))
      .merge(made)
      .keyBy(({ sensor }) => sensor)
      .pipe('shifts', timeInState({ ...plan, state, aggregate: parts, latenessMs: 60_000 }))
      .pipe('oee', map(oee))
      .sink('reports', toMqtt());
  },
  { simulate: machines() },
);
// #endregion
