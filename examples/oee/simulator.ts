import { seededRandom, type Simulator } from 'freshet';
import { IDEAL_CYCLE_MS } from './oee.js';

const MINUTE = 60_000;
const HISTORY_MS = 2 * 24 * 60 * MINUTE;

/** Two machines that report every minute. It starts with two days of history, so that shifts appear at once. */
export function machines(): Simulator {
  return {
    rate: 400,
    start(seed) {
      const random = seededRandom(seed);
      const fleet = ['press', 'lathe'].map((name) => ({ name, state: 'running', good: 0, scrap: 0 }));
      let startedAt: number | undefined;
      let turn = 0;
      return (now) => {
        const time = (startedAt ??= now) - HISTORY_MS + Math.floor(turn / fleet.length) * MINUTE;
        if (time > now) return undefined;
        const machine = fleet[turn++ % fleet.length]!;
        const isRunning = machine.state === 'running';
        for (let cycle = 0; isRunning && cycle < MINUTE / IDEAL_CYCLE_MS; cycle++) {
          if (random() < 0.9) machine[random() < 0.03 ? 'scrap' : 'good']++;
        }
        if (random() < (isRunning ? 0.02 : 0.1)) machine.state = isRunning ? 'fault' : 'running';
        const { name, ...report } = machine;
        return { topic: `machines/${name}`, payload: Buffer.from(JSON.stringify({ time, ...report })) };
      };
    },
  };
}
