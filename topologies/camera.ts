// Camera frames, compressed and sealed for the uplink. Each node picks the codec and the cipher as load changes.
import { topology } from 'freshet';
import { cameras, compressImage, encrypt, fromMqtt, toMqtt } from 'freshet/operators';
import { map } from 'rxjs';

export default topology(
  'camera',
  (t) => {
    t.source('cameras', fromMqtt('cameras/#'), { on: 'edge' })
      .keyBy((frame) => frame.topic)
      .pipe('compress', compressImage(), { parallelism: 6 })
      .pipe('encrypt', encrypt(), { parallelism: 6 })
      .pipe(
        'bytes',
        map((sealed) => sealed.bytes),
      )
      .sink('frames', toMqtt({ split: true }), { on: 'cloud' });
  },
  { simulate: cameras() },
);
