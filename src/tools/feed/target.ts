import { FreshetError } from '../../platform/errors.js';
import type { BrokerSettings } from '../../api/context.js';
import { prefixFor } from '../../api/simulated.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { brokerFrom, type BrokerFlags } from '../../cli/broker-flags.js';
import { findRun, type RunRecord } from '../../server/run-record.js';

/** Where `feed` and `peek` connect. */
export interface Target {
  broker: BrokerSettings;
  clientId: string;
  /** The run whose broker this is, unless `--broker` was given. */
  run?: RunRecord;
  /** What that run puts before its topics. */
  prefix: string;
}

export function targetFrom(flags: BrokerFlags & { dataDir: string }): Target {
  const run = flags.broker === undefined ? findRun(flags.dataDir) : undefined;
  const url = flags.broker ?? run?.broker.join(',');
  if (url === undefined) {
    throw new FreshetError(`nothing is running in ${flags.dataDir}: start a run, or give --broker URL`);
  }
  const broker = brokerFrom({ ...flags, broker: url }, process.env)!;
  return {
    broker,
    clientId: broker.clientId ?? randomClientId(broker),
    run,
    prefix: prefixFor(!!run?.simulated),
  };
}
