import { seededRandom, type SampleMessage, type Simulator } from 'freshet';

const PROBES = 4;
const GATEWAYS = 3;

export interface Frame {
  probe: number;
  fCnt: number;
  time: number;
  temperature: number;
  moisture: number;
}

/** ChirpStack's event for a frame, as one gateway heard it. */
export function heardBy(gateway: number, rssi: number, frame: Frame): SampleMessage {
  const { probe, fCnt, time, temperature, moisture } = frame;
  const bytes = Buffer.from([0, 0, Math.round(2 * moisture), 130]);
  bytes.writeInt16BE(Math.round(100 * temperature));
  const devEui = `70b3d5000000000${probe}`;
  const event = {
    time: new Date(time).toISOString(),
    deviceInfo: { applicationName: 'orchard', deviceProfileName: 'soil', deviceName: `bed-${probe}`, devEui },
    fCnt,
    fPort: 2,
    data: bytes.toString('base64'),
    rxInfo: [{ gatewayId: `0016c0000000000${gateway}`, rssi, snr: (rssi + 105) / 4 }],
    txInfo: { frequency: 868_100_000, modulation: { lora: { bandwidth: 125_000, spreadingFactor: 9 } } },
  };
  return {
    topic: `application/orchard/device/${devEui}/event/up`,
    payload: Buffer.from(JSON.stringify(event)),
  };
}

/** Each bed dries out and is then watered. A gateway misses one frame in five. */
export const soilProbes: Simulator = {
  rate: 6,
  start(seed) {
    const random = seededRandom(seed);
    let turn = 0;
    let frame: Frame;
    return (time) => {
      const [count, gateway] = [Math.floor(turn / GATEWAYS), turn++ % GATEWAYS];
      if (gateway === 0) {
        const [fCnt, probe] = [Math.floor(count / PROBES), count % PROBES];
        frame = { probe, fCnt, time, temperature: 12 + random(), moisture: 40 - ((fCnt + 7 * probe) % 26) };
      }
      return random() < 0.2 ? undefined : heardBy(gateway, Math.round(-120 + 50 * random()), frame);
    };
  },
};
