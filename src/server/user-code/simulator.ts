// `--simulate`: publishes the messages of a topology's simulator.
import { type Bundle, loadBundle, unloadBundle } from '../../api/bundle.js';
import type { BrokerSettings } from '../../api/context.js';
import { prefixFor } from '../../api/simulated.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { PacedPublisher } from '../paced-publisher.js';
import { type ChildOptions, runInChild } from './process.js';

interface SimulatorOptions extends ChildOptions {
  broker: BrokerSettings;
  /** Overrides the simulator's own rate. */
  rate?: number;
  log: Logger;
  signal: AbortSignal;
}

/** Runs until `signal` aborts. */
export async function simulate(
  bundle: Bundle,
  { broker, rate, log, signal }: SimulatorOptions,
): Promise<void> {
  const own = { ...bundle };
  const simulator = (await loadBundle(own)).simulate!;
  return new Promise((resolve, reject) => {
    const onFatal = (message: string): void => reject(new FreshetError(message));
    const publisher = new MqttPublisher(broker, { clientId: randomClientId(broker), log, onFatal });
    new PacedPublisher(publisher, log, signal)
      .simulate(simulator, rate, (topic) => prefixFor(true) + topic)
      .finally(() => publisher.close())
      .finally(() => unloadBundle(own))
      .then(resolve, reject);
  });
}

export async function simulateInChild(bundle: Bundle, options: SimulatorOptions): Promise<void> {
  const { broker, rate, signal } = options;
  await runInChild({ kind: 'simulate', bundle, broker, rate }, options).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}
