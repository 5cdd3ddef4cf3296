// Polls a power meter that speaks only HTTP, and publishes the energy used in each minute.
import { topology } from 'freshet';
import { isNumeric, senmlParse, toMqtt, tumblingWindow } from 'freshet/operators';
import { filter, map } from 'rxjs';
import { pollHttp } from './poll-http.js';
import { powerMeter } from './simulator.js';

const { METER_URL = 'http://127.0.0.1:8000/status' } = process.env;

export default topology(
  'http-poller',
  (t) => {
    t.source('meter', pollHttp('meter', METER_URL, 5_000), { on: 'edge' })
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .pipe(
        'power',
        filter(({ name }) => name === 'power'),
      )
      .pipe('minutes', tumblingWindow({ sizeMs: 60_000 }))
      .pipe(
        'energy',
        map(({ start, mean, max }) => ({ time: start, wattHours: mean / 60, peakWatts: max })),
      )
      .sink('usage', toMqtt());
  },
  { simulate: powerMeter },
);
