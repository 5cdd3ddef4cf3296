// Each gateway sounds its own siren, with or without an uplink. A server smooths the readings of them all.
import { topology } from 'freshet';
import { fromMqtt, homeSensors, isNumeric, kalman, senmlParse } from 'freshet/operators';
import { series, threshold, toMqtt, type NumericReading } from 'freshet/operators';
import { filter } from 'rxjs';

// Read on each gateway, when it loads the topology.
const { GATEWAY_BROKER: broker = 'mqtt://127.0.0.1:1883' } = process.env;

const onGateways = { onEach: 'gateway' };
const onServer = { on: 'server' };

/** Two sites may use the same topic. */
const siteSeries = (reading: NumericReading) => `${reading.fields?.node}/${series(reading)}`;

export default topology(
  'gateways',
  (t) => {
    const readings = t
      .source('sensors', fromMqtt('sensors/#', { broker }), onGateways)
      .pipe('parse', senmlParse(), onGateways)
      .pipe('numbers', filter(isNumeric), onGateways)
      .keyBy(siteSeries);

    readings
      .pipe('too-high', threshold({ above: 90 }), onGateways)
      .sink('siren', toMqtt({ topic: 'site/siren', broker }), onGateways);

    // All that comes before this buffer is on one gateway, which therefore runs it by itself.
    readings
      .buffer('uplink', onGateways)
      .pipe('kalman', kalman(), onServer)
      .sink('smoothed', toMqtt(), onServer);
  },
  { simulate: homeSensors() },
);
