// Each machine's overall equipment effectiveness (OEE) for each shift.
import { topology } from 'freshet';
import { counterDelta, fromMqtt, isNumeric, senmlParse, series } from 'freshet/operators';
import { timeInState, toMqtt, type Reading } from 'freshet/operators';
import { filter, map } from 'rxjs';
import { oee, parts, plan } from './oee.js';
import { machines } from './simulator.js';

// #region topology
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
