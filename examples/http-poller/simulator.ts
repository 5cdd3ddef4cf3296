import { seededRandom, type Simulator } from 'freshet';

/** A household's meter, with a kettle that is on for one minute in five. */
export const powerMeter: Simulator = {
  rate: 1,
  start(seed) {
    const random = seededRandom(seed);
    return (now) => {
      const kettle = Math.floor(now / 60_000) % 5 === 0 ? 2_000 : 0;
      const status = { power: Math.round(150 + kettle + 20 * random()), voltage: 230 };
      return { topic: 'meter', payload: Buffer.from(JSON.stringify(status)) };
    };
  },
};
