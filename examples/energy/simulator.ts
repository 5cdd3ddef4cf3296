import { seededRandom, type SampleMessage, type Simulator } from 'freshet';

const HOUR = 3_600_000;
const HISTORY_MS = 35 * 24 * HOUR;

const message = (topic: string, time: number, body: object): SampleMessage => ({
  topic,
  payload: Buffer.from(JSON.stringify({ time: new Date(time), ...body })),
});

export const meter = (sensor: string, time: number, value: number) =>
  message(`meters/${sensor}`, time, { sensor, value });
export const tariff = (time: number, price: number) => message('tariff', time, { price });

/** Two meters that report hourly, and hourly prices. It starts with five weeks of history, so that bills appear at once. */
export function metersAndPrices(): Simulator {
  return {
    rate: 1_000,
    start(seed) {
      const random = seededRandom(seed);
      const wattHours = { barn: 0, house: 0 };
      const due: SampleMessage[] = [];
      let time: number | undefined;
      return (now) => {
        time ??= now - (now % HOUR) - HISTORY_MS;
        if (due.length === 0 && time <= now) {
          due.push(tariff(time, Math.round(20 + 15 * random()) / 100));
          for (const name of ['barn', 'house'] as const) {
            const isReset = random() < 0.002;
            wattHours[name] = (isReset ? 0 : wattHours[name]) + Math.round(200 + 600 * random());
            due.push(meter(name, time, wattHours[name] / 1_000));
          }
          time += HOUR;
        }
        return due.shift();
      };
    },
  };
}
