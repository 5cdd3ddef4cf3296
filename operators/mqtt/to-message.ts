import type { TopicPattern } from 'freshet/formats';
import type { Message } from '../reading.js';

export function toMessage(pattern: TopicPattern, topic: string, payload: Uint8Array, node?: string): Message {
  const named = pattern.fieldsOf(topic);
  const fields = node === undefined ? named : { ...named, node };
  return fields ? { topic, payload, fields } : { topic, payload };
}
