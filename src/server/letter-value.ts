import { decode } from '../platform/codec.js';

/** Decodes a dead letter's value. `message` is present if the value is an MQTT message. */
export function valueOfLetter(bytes: Uint8Array): {
  value: unknown;
  message?: { topic: string; payload: Uint8Array };
} {
  const value = decode(bytes) ?? null;
  const { topic, payload } = Object(value) as Record<string, unknown>;
  return typeof topic === 'string' && payload instanceof Uint8Array
    ? { value, message: { topic, payload } }
    : { value };
}
