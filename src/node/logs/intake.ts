import { messageOf } from '../../platform/errors.js';
import { persistently } from '../../task/attempts.js';
import type { SourceContext, StepContext } from '../../topology/context.js';
import type { Source } from '../../topology/parts.js';
import type { SourceLog } from './source-log.js';
import type { LogHost } from './step-log.js';

export interface IntakeHost extends LogHost {
  readonly context: StepContext;
  readonly topicOverride: string | undefined;
  onConnectionChange(): void;
  onFault(message: string): void;
}

/** Lets a source fill its log until the context's signal aborts. */
export function startIntake(source: Source<unknown>, log: SourceLog, host: IntakeHost): void {
  const { meter } = host;
  let reportsConnection = false;
  const setConnected = (connected: boolean): void => {
    if (connected === log.connected || host.context.signal.aborted) return;
    log.connected = connected;
    host.onConnectionChange();
  };
  const context: SourceContext<unknown> = {
    ...host.context,
    logId: log.log.id,
    topicOverride: host.topicOverride,
    recent: () => log.recent(),
    get full() {
      return log.full;
    },
    room: () => log.room(),
    accept: (value, receipt) => log.accept(value, receipt),
    drop(reason) {
      meter.received++;
      meter.drop(reason);
    },
    reject(value, reason) {
      meter.received++;
      meter.failed++;
      void host.reject(value, reason);
    },
    setConnected(connected) {
      reportsConnection = true;
      setConnected(connected);
    },
    fail: (message) => host.onFault(message),
  };
  persistently(host, () => source.open(context)).then(
    // A source that says nothing of its connection is taken to have one once it is open.
    () => reportsConnection || setConnected(true),
    (error: unknown) => context.signal.aborted || host.onFault(messageOf(error)),
  );
}
