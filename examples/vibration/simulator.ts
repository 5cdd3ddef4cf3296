import { seededRandom, type Simulator } from 'freshet';

const RATE_HZ = 2_000;
const BLOCK_SAMPLES = 2_048;
const COUNTS_PER_G = 4_096;

/** One block as a sensor sends it, from the acceleration in g at each time in seconds. */
export function encodeBlock(accelerationAt: (seconds: number) => number): Uint8Array {
  const block = Buffer.alloc(2 * BLOCK_SAMPLES);
  for (let i = 0; i < BLOCK_SAMPLES; i++) {
    block.writeInt16LE(Math.round(COUNTS_PER_G * accelerationAt(i / RATE_HZ)), 2 * i);
  }
  return block;
}

export function tone(hz: number, amplitude: number, seconds: number): number {
  return amplitude * Math.sin(2 * Math.PI * hz * seconds);
}

/** Motors under gravity. The first one's bearing rings for ten blocks in every thirty. */
export function accelerometers(channels = 16): Simulator {
  return {
    rate: (channels * RATE_HZ) / BLOCK_SAMPLES,
    start(seed) {
      const random = seededRandom(seed);
      let sent = 0;
      return () => {
        const channel = sent % channels;
        const block = Math.floor(sent++ / channels);
        const ringing = channel === 0 && Math.floor(block / 10) % 3 === 1 ? 2 : 0.02;
        const payload = encodeBlock(
          (t) => 1 + tone(24.5 + channel, 0.3, t) + tone(437, ringing, t) + 0.1 * (random() - 0.5),
        );
        return { topic: `vibration/motor-${channel + 1}`, payload };
      };
    },
  };
}
