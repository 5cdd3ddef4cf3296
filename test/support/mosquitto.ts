import { onTestFinished } from 'vitest';
import { startMosquitto } from '../../bench/support/mosquitto.js';

/** Starts a Mosquitto that ends with the current test. Options: `config`, `port`, `users`, `acl`. */
export async function mosquitto(options = {}) {
  const broker = await startMosquitto(options);
  onTestFinished(() => broker.close());
  return broker;
}
