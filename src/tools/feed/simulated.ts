import { systemClock } from '../../platform/clock.js';
import { stderrLogger, type Logger } from '../../platform/logger.js';
import type { Publisher } from '../../api/context.js';
import type { Simulator } from '../../api/parts.js';
import { PacedPublisher } from './paced.js';
import { Tally } from './tally.js';

const SEED = 1;

export interface SimulatedOptions {
  /** Goes before every topic. */
  prefix: string;
  /** Messages a second, in place of the simulator's own rate. */
  rate?: number;
  signal: AbortSignal;
  /** Told of messages that the broker refuses. */
  log?: Logger;
}

/** Publishes a simulator's messages until `signal` aborts, and gives their number. */
export async function publishSimulated(
  simulator: Simulator,
  publisher: Publisher,
  { prefix, rate, signal, log = stderrLogger() }: SimulatedOptions,
): Promise<number> {
  const paced = new PacedPublisher(publisher, signal, new Tally(log));
  await simulateInto(paced, simulator, rate, (topic) => prefix + topic);
  return paced.tally.published;
}

export async function simulateInto(
  paced: PacedPublisher,
  simulator: Simulator,
  rate: number | undefined,
  topicFor: (topic: string) => string,
): Promise<void> {
  const next = simulator.start(SEED);
  for (;;) {
    await paced.turn(1_000 / (rate ?? simulator.rate));
    if (paced.signal.aborted) return;
    const message = await next(systemClock.now());
    if (message) paced.publish([{ topic: topicFor(message.topic), payload: message.payload }]);
  }
}
