import { startNode, type SystemOptions } from '../../worker/system.js';
import { openCheckpoints } from '../job/checkpoint-location.js';
import type { LocalNodeConfig, NodeListener, NodeProcess } from './node-process.js';

export type RunningNode = Omit<NodeProcess, 'setLinks'>;

/** Starts a local node in this process. Its tags and settings come from each job's coordinator. */
export function startLocalNode(
  { id, address, dataDir, clusterKey, broker }: LocalNodeConfig,
  system: Omit<SystemOptions, 'broker' | 'log'>,
  { log, onFatal }: Pick<NodeListener, 'log' | 'onFatal'>,
): RunningNode {
  const node = startNode(
    { id, tags: [], settings: {}, dataDir, clusterKey, local: { address }, onFatal },
    { ...system, broker, log },
  );
  return {
    ...node,
    host: ({ folder, checkpointsUrl, coordinator }) =>
      node.host(folder.name, {
        coordinator,
        checkpoints: openCheckpoints(folder, checkpointsUrl),
        log: (level, message) => log(level, message, folder.name),
      }),
  };
}
