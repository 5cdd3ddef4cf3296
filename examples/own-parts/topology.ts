// Publishes each change of temperature, and files the value at which a sensor comes to rest.
import { topology } from 'freshet';
import { fromMqtt, homeSensors, isNumeric, senmlParse, series, toMqtt } from 'freshet/operators';
import { filter } from 'rxjs';
import { deadband, settled, toFiles } from './parts.js';

export default topology(
  'changes',
  (t) => {
    const changes = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('deadband', deadband({ width: 0.3 }), { parallelism: 2 });

    changes.sink('changes', toMqtt());
    changes.pipe('settled', settled(5_000)).buffer('for-files').sink('files', toFiles, { on: 'cloud' });
  },
  { simulate: homeSensors() },
);
