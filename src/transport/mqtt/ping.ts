import type { MqttClient } from 'mqtt';
import { Queue } from '../../platform/queue.js';

/**
 * Returns a function that pings, and says whether the broker answered, and so has read all that was sent before.
 * Answers carry no id, so they are matched in order with all pings, those of the keep-alive too.
 */
export function pingerOf(client: MqttClient): () => Promise<boolean> {
  const unanswered = new Queue<{ settle?(answered: boolean): void }>();
  client.on('packetsend', ({ cmd }) => cmd === 'pingreq' && unanswered.push({}));
  client.on('packetreceive', ({ cmd }) => cmd === 'pingresp' && unanswered.shift()?.settle?.(true));
  client.once('close', () => [...unanswered].forEach((ping) => ping.settle?.(false)));
  return () =>
    new Promise((resolve) => {
      if (!client.connected) return resolve(false);
      client.sendPing();
      unanswered.last()!.settle = resolve;
    });
}
