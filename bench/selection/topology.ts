// The paper's pipeline: topologies/camera.ts, with the paper's JPEG 2000 and Blowfish among the choices.
import { topology } from 'freshet';
import { cameras, compressImage, encrypt, fromMqtt, toMqtt } from 'freshet/operators';
import { map } from 'rxjs';

export default topology(
  'paper-camera',
  (t) => {
    t.source('cameras', fromMqtt('cameras/#'))
      .keyBy((frame) => frame.topic)
      .pipe('compress', compressImage({ codecs: ['jpeg', 'webp', 'avif', 'jpeg2000'] }), { parallelism: 6 })
      .pipe('encrypt', encrypt({ ciphers: ['aes', 'chacha20', 'aes-forge', 'blowfish'] }), { parallelism: 6 })
      .pipe(
        'bytes',
        map((sealed) => sealed.bytes),
      )
      .sink('frames', toMqtt());
  },
  { simulate: cameras() },
);
