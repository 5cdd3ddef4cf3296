import type { OpenBus } from '../../transport/bus.js';
import type { WatchdogSettings } from '../../worker/watchdog/thread.js';
import type { LocalNodeConfig, NodeListener, NodeProcess } from './node-process.js';

/** The one node of `run --nodes 1`. Its code is imported on demand, since other servers have no use for it. */
export function inProcessNode(
  config: LocalNodeConfig,
  system: { openBus: OpenBus; watchdog: WatchdogSettings },
  listener: NodeListener,
): NodeProcess {
  const started = import('./start-local-node.js').then(({ startLocalNode }) =>
    startLocalNode(config, system, listener),
  );
  return {
    host: (order) => void started.then((node) => node.host(order)),
    release: async (job, keepSources) => (await started).release(job, keepSources),
    setLinks() {},
    stop: async () => (await started).stop(),
  };
}
