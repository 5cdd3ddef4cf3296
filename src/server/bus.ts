import type { Logger } from '../platform/logger.js';
import type { BrokerSettings } from '../api/context.js';
import type { OpenBus } from '../transport/bus.js';
import { mqttBus } from '../transport/mqtt/bus.js';
import { randomClientId } from '../transport/mqtt/settings.js';

/** A bus over MQTT. Each listener gets its own connection, with a new client id. */
export function busOn(settings: BrokerSettings, log: Logger, onFatal: (message: string) => void): OpenBus {
  return (listener) =>
    mqttBus(settings, {
      clientId: randomClientId(settings),
      log,
      onFatal,
      nudge: !settings.embedded,
      unlimited: !!settings.embedded,
    })(listener);
}
