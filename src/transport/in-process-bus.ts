import type { Clock } from '../platform/clock.js';
import type { BusListener, OpenBus } from './bus.js';

/** Joins endpoints that share a process, so that `--nodes 1` needs no broker for its control messages. */
export function inProcessBus(clock: Clock): OpenBus {
  const listeners = new Map<string, BusListener>();
  return (listener) => {
    listeners.set(listener.topic, listener);
    clock.defer(() => listener.onConnect());
    return {
      connected: true,
      publish: (topic, bytes) => clock.defer(() => listeners.get(topic)?.onMessage(bytes)),
      close: () => Promise.resolve(void listeners.delete(listener.topic)),
    };
  };
}
