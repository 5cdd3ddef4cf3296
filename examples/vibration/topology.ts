// Trips a shaking machine on the spot, and sends only each block's features over the uplink.
import { topology } from 'freshet';
import { decodeSamples, fromMqtt, rms, spectrum, threshold, toMqtt } from 'freshet/operators';
import { accelerometers } from './simulator.js';

const edge = { on: 'edge' };
const COUNTS_PER_G = 4_096;

export default topology(
  'vibration',
  (t) => {
    const blocks = t
      .source('accelerometers', fromMqtt('vibration/:channel'), edge)
      .pipe(
        'decode',
        decodeSamples({ format: 'int16', rateHz: 2_000, length: 2_048, scale: 1 / COUNTS_PER_G }),
        edge,
      )
      .keyBy((block) => block.sensor);

    blocks
      .pipe('rms', rms(), edge)
      .pipe('shaking', threshold({ above: 1, holdMs: 2_000, hysteresis: 0.2 }), edge)
      .sink('trip', toMqtt({ topic: ({ key }) => `trip/${key}`, retain: true }), edge);

    blocks
      .pipe('spectrum', spectrum({ bands: { shaft: [10, 100], bearing: [300, 1_000] } }), edge)
      .buffer('uplink', { ...edge, whenFull: 'dropOldest' })
      .sink('features', toMqtt(), { on: 'cloud' });
  },
  { simulate: accelerometers() },
);
