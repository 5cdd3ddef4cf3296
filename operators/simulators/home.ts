// Thermometers around a house, each sending one plain JSON reading a message.
import { seededRandom, type SampleMessage, type Simulator } from 'freshet';
import { checkFleet, dailyCycle, inTurn, noise, outages, wander, type Random } from './fleet.js';

const ROOMS = ['kitchen', 'lounge', 'bedroom', 'bathroom', 'office', 'hall', 'cellar', 'attic'];
const OUTLIERS = 0.005;

/** Publishes `{"time", "temperature"}` on `sensors/home/ROOM`. `rate` is messages a second, over all sensors. */
export function homeSensors({ rate = 20, sensors = ROOMS.length } = {}): Simulator {
  checkFleet('homeSensors', rate, sensors);
  return {
    rate,
    start(seed) {
      const random = seededRandom(seed);
      return inTurn(Array.from({ length: sensors }, (_, index) => thermometer(roomOf(index), random)));
    },
  };
}

function roomOf(index: number): string {
  const round = Math.floor(index / ROOMS.length);
  return `${ROOMS[index % ROOMS.length]}${round === 0 ? '' : `-${round + 1}`}`;
}

function thermometer(room: string, random: Random): (now: number) => SampleMessage | undefined {
  const usual = 20 + 1.5 * noise(random);
  const draught = wander(random);
  const isLost = outages(random);

  return (now) => {
    const actual = usual + 1.5 * dailyCycle(now, 17) + 0.4 * draught();
    if (isLost()) return undefined;
    const error = random() < OUTLIERS ? 10 + 10 * random() : 0.15 * noise(random);
    const reading = { time: Math.round(now), temperature: Number((actual + error).toFixed(2)) };
    return { topic: `sensors/home/${room}`, payload: Buffer.from(JSON.stringify(reading)) };
  };
}
