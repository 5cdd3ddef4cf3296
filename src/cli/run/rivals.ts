// What a run does about another run of its topology on the same broker.
import { hostname } from 'node:os';
import { deferred } from '../../platform/async.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { watchForRivalRuns, type Rival } from '../../protocol/rival-runs.js';
import { busOn } from '../bus.js';
import type { BrokerSettings } from '../../api/context.js';
import type { Setting } from './setting.js';

/** How long a start waits for an answer, and how long in all. Local nodes take longer than this to start. */
const WAIT_MS = { answer: 150, most: 750 };

export interface RivalWatch {
  /** Rejects if an older run reads the same input. It resolves at once if the broker is down. */
  cleared: Promise<void>;
  close(): Promise<void>;
}

export interface RivalWatchOptions {
  runId: string;
  inputs: readonly string[];
  /** A redeployment is never refused. */
  isRedeployment: boolean;
  /** An older run with the same input has answered after `cleared` resolved. */
  onLateRefusal(message: string): void;
  warn(message: string): void;
}

export function watchRivals(
  { name, topology, dataDir }: Setting,
  broker: BrokerSettings,
  { runId, inputs, isRedeployment, ...events }: RivalWatchOptions,
): RivalWatch {
  const cleared = deferred();
  let waiting = true;
  const clear = (): void => {
    waiting = false;
    cleared.resolve();
  };
  let mayRefuse = !isRedeployment;
  // The run's other connections report the outage or the fault. It starts, and is only told of a rival later.
  const onUnreachable = (): void => {
    mayRefuse = false;
    clear();
  };
  // No other run can have been using a broker that this one has just started.
  systemClock.after(broker.embedded || isRedeployment ? 0 : WAIT_MS.most, clear);
  const watch = watchForRivalRuns({
    name,
    claim: { runId, host: hostname(), dataDir, inputs },
    // That of the process, so that a redeployment does not make a run younger.
    ageMs: () => process.uptime() * 1_000,
    clock: systemClock,
    openBus: busOn(broker, onUnreachable, onUnreachable),
    onAsked: () => void systemClock.after(WAIT_MS.answer, clear),
    onRival(rival) {
      const message = describe(topology.name, rival);
      if (!mayRefuse || !rival.hasSameInput || !rival.isOlder) events.warn(message);
      else if (waiting) cleared.reject(new FreshetError(message));
      else events.onLateRefusal(message);
    },
  });
  return { cleared: cleared.promise, close: () => watch.close() };
}

function describe(topology: string, { host, dataDir, inputs, hasSameInput, isOlder }: Rival): string {
  const other = `"${topology}" on this broker, from ${dataDir} on ${host}`;
  if (hasSameInput && !isOlder) {
    return `a second run has started ${other}. Unless it is refused or stopped, every result comes twice`;
  }
  return (
    `another coordinator is running ${other}. It reads ${inputs.join(' and ')}, so what both runs read gives ` +
    'each result twice: stop one, give them different input with --topic, divide it with a $share filter, ' +
    'or rename one topology'
  );
}
