// The process of `freshet node`: a node that outlives jobs, and runs what any coordinator of its cluster deploys.
import { addAbortListener } from 'node:events';
import { join } from 'node:path';
import type { BrokerSettings } from '../../api/context.js';
import { deferred } from '../../platform/async.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { lockFolder } from '../../platform/lock.js';
import type { Logger } from '../../platform/logger.js';
import { Throttle } from '../../platform/throttle.js';
import { describeCrash } from '../../protocol/membership.js';
import { redactUrl } from '../../transport/mqtt/faults.js';
import { openCrashRecord } from '../../worker/isolation/crash-record.js';
import { JobTracker } from '../../worker/isolation/job-tracker.js';
import type { NodeOptions } from '../../worker/node.js';
import { startNode } from '../../worker/system.js';
import { busOn } from '../bus.js';

const REPEAT_FAULT_MS = 600_000;

export interface RemoteNodeConfig {
  node: Omit<NodeOptions, 'onFatal'>;
  broker: BrokerSettings;
  logFormat: 'text' | 'json';
}

/** Resolves once `stop` has aborted and the node has stopped. */
export async function runRemoteNode(config: RemoteNodeConfig, log: Logger, stop: AbortSignal): Promise<void> {
  const { node, broker, logFormat } = config;
  const folder = join(node.dataDir, 'node');
  const unlock = lockFolder(folder, 'a node');
  const ended = deferred();
  addAbortListener(stop, () => ended.resolve());

  // A fatal error ends an idle node. A node that has work keeps going, since it may be buffering input.
  const repeats = new Throttle(systemClock, 1, REPEAT_FAULT_MS);
  const onFatal = (message: string): void => {
    if (!repeats.admits(message)) return;
    void resumed.then(() =>
      running.hasWork() ? log('error', message) : ended.reject(new FreshetError(message)),
    );
  };
  const watchdog = { hangFile: join(folder, 'hung'), logFormat };
  const jobTracker = new JobTracker();
  const crashRecord = openCrashRecord(join(folder, 'running'), jobTracker);
  const { lastCrash } = crashRecord;
  if (lastCrash?.job) log('error', `this node's last process ended ${describeCrash(lastCrash)}`);
  const running = startNode(
    { ...node, onFatal },
    { broker, openBus: busOn(broker, log, onFatal), log, watchdog, jobTracker, lastCrash },
  );
  const resumed = running.resume();
  try {
    const jobs = await resumed;
    log('info', `node ${node.id} is joining through ${broker.urls.map(redactUrl).join(', ')}`);
    if (jobs.length > 0) log('info', `resuming ${jobs.join(', ')}`);
    await ended.promise;
  } finally {
    await running.stop();
    crashRecord.close();
    unlock();
  }
}
