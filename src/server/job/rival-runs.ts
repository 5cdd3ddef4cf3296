// Detects another run of the same topology on the same broker. Two such runs would publish each result twice.
import { hostname } from 'node:os';
import { deferred } from '../../platform/async.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { watchForRivalRuns, type Rival } from '../../protocol/rival-runs.js';
import { busOn } from '../bus.js';
import type { BrokerSettings } from '../../api/context.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import type { JobVersion } from './version.js';

/** How long a start waits for an answer after asking, and in all. Local nodes take longer than this to start. */
const WAIT_MS = { answer: 150, total: 750 };

export interface RivalCheck {
  /** Rejects if an older run reads the same input. Resolves at once if the broker is down. */
  passed: Promise<void>;
  close(): Promise<void>;
}

interface RivalCheckOptions {
  coordinator: Coordinator;
  broker: BrokerSettings;
  runId: string;
  /** A redeployment is never refused. */
  isRedeployment: boolean;
  lease?: { group: string };
}

export function startRivalCheck(
  { folder: { name, dataDir }, topology }: JobVersion,
  { coordinator, broker, runId, isRedeployment, lease }: RivalCheckOptions,
): RivalCheck {
  const passed = deferred();
  let isWaiting = true;
  const pass = (): void => {
    isWaiting = false;
    passed.resolve();
  };
  let mayRefuse = !isRedeployment;
  // The run's other connections report the outage. The run starts, and a rival found later is only a warning.
  const onUnreachable = (): void => {
    mayRefuse = false;
    pass();
  };
  // An embedded broker has only just started, so no other run can be using it.
  systemClock.after(broker.embedded || isRedeployment ? 0 : WAIT_MS.total, pass);
  const watch = watchForRivalRuns({
    name,
    claim: { runId, group: lease?.group, host: hostname(), dataDir, inputs: coordinator.status().inputs },
    // The age of the process, so that a redeployment does not make a run younger.
    ageMs: () => process.uptime() * 1_000,
    clock: systemClock,
    openBus: busOn(broker, onUnreachable, onUnreachable),
    onAsked: () => void systemClock.after(WAIT_MS.answer, pass),
    onRival(rival) {
      const message = describe(topology.name, rival);
      if (!mayRefuse || !rival.hasSameInput || !rival.isOlder)
        coordinator.timeline.add({ kind: 'warning', message });
      else if (isWaiting) passed.reject(new FreshetError(message));
      else coordinator.fault(message);
    },
  });
  return { passed: passed.promise, close: () => watch.close() };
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
