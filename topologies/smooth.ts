// sensors → parse → numbers → kalman → smoothed
import { topology } from 'freshet';
import {
  fromMqtt,
  homeSensors,
  isNumeric,
  kalman,
  RIOTBENCH_ID_FIELDS,
  senmlParse,
  series,
  toMqtt,
  type Reading,
} from 'freshet/operators';
import { filter, map, pipe } from 'rxjs';

const bareNumbers = pipe(
  filter((reading: Reading) => isNumeric(reading)),
  map(({ sensor, name, time, value }) => ({ sensor, name, time, value })),
);

export default topology(
  'smooth',
  (t) => {
    t.source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', senmlParse({ sensorField: RIOTBENCH_ID_FIELDS }))
      .pipe('numbers', bareNumbers)
      .keyBy(series)
      .pipe('kalman', kalman())
      .sink('smoothed', toMqtt(), { on: 'cloud' });
  },
  { simulate: homeSensors() },
);
