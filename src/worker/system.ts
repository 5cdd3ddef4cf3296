import { renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { every, systemClock } from '../platform/clock.js';
import { syncFolderSync } from '../platform/files.js';
import type { Logger } from '../platform/logger.js';
import { systemRandom } from '../platform/random.js';
import { DirectoryBlobStore } from '../stores/blobs/directory.js';
import { DiskFolder, shortfallAt } from '../log/folder.js';
import { loadBundle } from '../api/bundle.js';
import type { BrokerSettings } from '../api/context.js';
import type { OpenBus } from '../transport/bus.js';
import { randomClientId } from '../transport/mqtt/settings.js';
import { MqttPublisher } from '../transport/mqtt/publisher.js';
import { namesIn, trimClosedLogs } from './logs/layout.js';
import { endSessions } from './mqtt-sessions.js';
import { WorkerNode, type NodeOptions } from './node.js';
import type { NodePlatform } from './platform.js';
import { ResourceMonitor } from './resources/monitor.js';
import { createSelector } from './selection/live-selector.js';
import { createStateCache } from './state-cache.js';
import { WatchdogClient } from './watchdog/client.js';
import { type WatchdogSettings, watchdogThread } from './watchdog/thread.js';

const DISK_CHECK_MS = 5_000;
const SAMPLE_MS = 500;

export interface SystemOptions extends Pick<NodePlatform, 'jobTracker' | 'lastCrash'> {
  broker: BrokerSettings;
  openBus: OpenBus;
  log: Logger;
  /** The client of a watchdog in another process, or the settings for a watchdog thread in this one. */
  watchdog: WatchdogClient | WatchdogSettings;
}

/** Every job's heartbeats report the same process, so they share its samples. */
function sampledAtMost(everyMs: number, monitor: ResourceMonitor): NodePlatform['resources'] {
  let last = { at: systemClock.monotonic(), sample: monitor.sample() };
  return {
    deviceType: () => monitor.deviceType(),
    sample() {
      const at = systemClock.monotonic();
      if (at - last.at >= everyMs) last = { at, sample: monitor.sample() };
      return last.sample;
    },
  };
}

/** Starts a node on this machine's clock, disk and broker. */
export function startNode(
  options: NodeOptions,
  system: SystemOptions,
): Pick<WorkerNode, 'resume' | 'host' | 'release' | 'hasWork' | 'stop'> {
  const clientId = randomClientId(system.broker);
  const publisher = new MqttPublisher(system.broker, {
    clientId,
    log: system.log,
    onFatal: (message) => options.onFatal(message),
  });
  publisher.start();
  const watchdog =
    system.watchdog instanceof WatchdogClient
      ? { guards: system.watchdog, stop: () => Promise.resolve() }
      : watchdogThread(system.watchdog);
  const node = new WorkerNode(options, {
    ...system,
    watchdog: watchdog.guards,
    pid: process.pid,
    clock: systemClock,
    random: systemRandom,
    publisher,
    stateCache: createStateCache(),
    resources: sampledAtMost(SAMPLE_MS, new ResourceMonitor()),
    openFolder: (...settings) => new DiskFolder(...settings),
    openBlobs: (path) => new DirectoryBlobStore(path),
    listFolders: namesIn,
    rename(from, to) {
      renameSync(from, to);
      syncFolderSync(dirname(to));
    },
    remove: (path) => rmSync(path, { recursive: true, force: true }),
    endSessions: (job) => endSessions(options.dataDir, job, system.broker),
    loadTopology: loadBundle,
    select: createSelector,
  });
  const cancelDiskCheck = every(systemClock, DISK_CHECK_MS, () => {
    try {
      trimClosedLogs(options.dataDir, shortfallAt(options.dataDir));
    } catch {
      // Another node may have deleted the same file. The next check goes on from there.
    }
  });
  return {
    resume: () => node.resume(),
    host: (name, job) => node.host(name, job),
    release: (name, keepSources) => node.release(name, keepSources),
    hasWork: () => node.hasWork(),
    stop() {
      cancelDiskCheck();
      return node.stop().finally(() => Promise.all([publisher.close(), watchdog.stop()]));
    },
  };
}
