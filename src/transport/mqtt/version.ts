// Tells a broker that does not speak MQTT 5 from one that is down. Falling back to 3.1.1 by mistake would lose
// readings, since only MQTT 5 lets a source ask for a large Receive Maximum.
import type { MqttClient } from 'mqtt';
import { codeOf } from '../../platform/errors.js';
import { reasonOf, UNSUPPORTED_VERSION } from './faults.js';

export type Version = 4 | 5;

/** Connects with a clean session and an id of its own. Gives `undefined` once its caller has closed. */
export type Dial = (version: Version) => MqttClient | undefined;

/** `errors` are those of an attempt under MQTT 5 that ended before it opened. */
export async function refusesMqtt5(errors: readonly unknown[], dial: Dial): Promise<boolean> {
  if (errors.some((error) => UNSUPPORTED_VERSION.includes(reasonOf(error)!))) return true;
  // Some brokers just hang up, but so does a proxy whose broker is down. So the broker must answer 3.1.1, and
  // still hang up on MQTT 5 after that: twice, since a load balancer may alternate with a dead server.
  return (
    errors.every(isHangUp) &&
    (await knock(dial(4))) === 'answered' &&
    (await knock(dial(5))) === 'hung up' &&
    (await knock(dial(5))) === 'hung up'
  );
}

const isHangUp = (error: unknown): boolean => ['ECONNRESET', 'EPIPE'].includes(codeOf(error) ?? '');

/** A refusal is an answer too. */
async function knock(client: MqttClient | undefined): Promise<'answered' | 'hung up' | 'unreachable'> {
  if (!client) return 'unreachable';
  const errors = errorsOf(client);
  let answered = false;
  client.once('packetreceive', () => (answered = true));
  client.once('connect', () => client.end());
  await new Promise<void>((resolve) => client.once('close', resolve));
  return answered ? 'answered' : errors.every(isHangUp) ? 'hung up' : 'unreachable';
}

/** A list that fills with the errors of a client and of its socket. */
export function errorsOf(client: MqttClient): unknown[] {
  const errors: unknown[] = [];
  client.on('error', (error) => errors.push(error));
  client.stream.on('error', (error) => errors.push(error));
  return errors;
}
