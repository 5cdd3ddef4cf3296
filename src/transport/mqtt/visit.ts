import type { BrokerSettings } from '../../api/context.js';
import { BrokerConnection } from './connection.js';

/** Connects with a clean session and leaves, which ends any session kept for the id. Says whether it could. */
export function visitBroker(settings: BrokerSettings, clientId: string): Promise<boolean> {
  return new Promise((resolve) => {
    const leave = (connected: boolean): void => void connection.close().then(() => resolve(connected));
    const connection: BrokerConnection = new BrokerConnection(
      settings,
      { clientId, keepaliveSeconds: 30, impatient: true, log() {}, onFatal: () => leave(false) },
      { onOpen: () => leave(true), onClose() {} },
    );
  });
}
