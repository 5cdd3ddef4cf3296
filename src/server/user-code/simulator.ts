// `--simulate`: publishes the messages of a topology's simulator.
import type { BrokerSettings } from '../../api/context.js';
import type { Simulator } from '../../api/parts.js';
import { prefixFor } from '../../api/simulated.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { PacedPublisher } from '../paced-publisher.js';
import type { TopologyFile } from '../topology-file.js';
import { type ChildOptions, runInChild } from './process.js';

interface SimulatorOptions extends ChildOptions {
  broker: BrokerSettings;
  /** Overrides the simulator's own rate. */
  rate?: number;
  log: Logger;
  signal: AbortSignal;
}

/** Runs until `signal` aborts: in this process if that has loaded the topology, and otherwise in a child. */
export async function runSimulator(
  { loaded, bundle }: TopologyFile,
  options: SimulatorOptions,
): Promise<void> {
  if (loaded) return publishSimulated(loaded.simulate!, options);
  const { broker, rate, signal } = options;
  await runInChild({ kind: 'simulate', bundle, broker, rate }, options).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}

export function publishSimulated(
  simulator: Simulator,
  { broker, rate, log, signal }: SimulatorOptions,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const onFatal = (message: string): void => reject(new FreshetError(message));
    const publisher = new MqttPublisher(broker, { clientId: randomClientId(broker), log, onFatal });
    new PacedPublisher(publisher, log, signal)
      .simulate(simulator, rate, (topic) => prefixFor(true) + topic)
      .finally(() => publisher.close())
      .then(resolve, reject);
  });
}
