import { FreshetError } from '../../platform/errors.js';
import type { BrokerSettings } from '../../api/context.js';
import { prefixFor } from '../../api/simulated.js';
import { type BrokerDescription, randomClientId, readBrokerSettings } from '../../transport/mqtt/settings.js';
import { findRun, type RunRecord } from '../../server/run-record.js';

/** The broker that a one-shot command connects to. */
export interface BrokerTarget {
  broker: BrokerSettings;
  clientId: string;
  /** The run whose broker this is, unless a URL was given. */
  run?: RunRecord;
  /** What that run puts before its topics. */
  prefix: string;
}

/** Without a URL in `given`, the target is the broker of the run in `dataDir`. */
export function findTarget(dataDir: string, given: Partial<BrokerDescription>): BrokerTarget {
  const run = given.url === undefined ? findRun(dataDir) : undefined;
  const url = given.url ?? run?.broker.join(',');
  if (url === undefined)
    throw new FreshetError(`nothing is running in ${dataDir}: start a run, or give --broker URL`);
  const broker = readBrokerSettings({ ...given, url });
  return {
    broker,
    clientId: broker.clientId ?? randomClientId(broker),
    run,
    prefix: prefixFor(!!run?.simulated),
  };
}
