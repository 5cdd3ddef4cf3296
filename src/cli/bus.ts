import type { Logger } from '../platform/logger.js';
import type { BrokerSettings } from '../api/context.js';
import type { OpenBus } from '../transport/bus.js';
import { mqttBus } from '../transport/mqtt/bus.js';
import { randomClientId } from '../transport/mqtt/settings.js';

/** Each address that a process listens at has a connection of its own. */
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
