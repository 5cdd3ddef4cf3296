import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MqttPublisher } from '../../src/transport/mqtt/publisher.js';
import { until } from '../support/basics.js';

const [CONNECT, PUBLISH] = [1, 3];

test('a result that a broker neither acknowledges nor refuses is sent again', async () => {
  // As NATS does while it elects a leader, this broker swallows a message and stays connected.
  let publishes = 0;
  const broker = createServer((socket) => {
    socket.on('error', () => {});
    socket.on('data', (packet) => {
      if (packet[0] >> 4 === CONNECT) socket.write(Buffer.from([0x20, 2, 0, 0]));
      if (packet[0] >> 4 !== PUBLISH || ++publishes === 1) return;
      const idAt = 4 + packet.readUInt16BE(2);
      socket.write(Buffer.from([0x40, 2, packet[idAt], packet[idAt + 1]]));
    });
  });
  await once(broker.listen(0, '127.0.0.1'), 'listening');
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const urls = [`mqtt://127.0.0.1:${broker.address().port}`];
  const publisher = new MqttPublisher({ urls }, { clientId: 'overdue', log() {}, onFatal() {} });
  onTestFinished(async () => {
    vi.useRealTimers();
    await publisher.close();
    broker.close();
  });

  const published = publisher.publish([{ topic: 'out', payload: 'result' }]);
  await until(() => publishes === 1);
  vi.advanceTimersByTime(15_000);
  // The reconnection waits on timers too.
  await until(() => vi.advanceTimersByTime(100) && publishes === 2);
  await expect(published).resolves.toBeUndefined();
});
