import { Condition } from '../../platform/async.js';
import type { Clock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { withRetries } from '../../runtime/attempts.js';
import { sizeOf } from '../../runtime/tuple.js';
import type { SourceContext, StepContext } from '../../api/context.js';
import type { Source } from '../../api/parts.js';
import type { SourceLog } from './source-log.js';
import type { LogHost } from './step-log.js';

/** How long a source that is stopping has for its last acknowledgements. */
const STOP_MS = 2_500;
/** A source is full while this much rejected input waits to be stored as dead letters. */
const MAX_UNSTORED_BYTES = 16 * 2 ** 20;
const MIN_LETTER_BYTES = 512;

const COPIED = 'it copies its context, whose fields change: take the context whole, as in open(context)';

type StopHook = (deadline: AbortSignal) => Promise<void>;

interface SourceHost extends LogHost {
  /** The context's signal stops the source. */
  readonly context: StepContext &
    Pick<SourceContext<unknown>, 'topicOverride' | 'sources' | 'firstName' | 'formerLogIds'>;
  onStatusChange(): void;
  onFault(message: string): void;
}

/** Opens a source with a context that writes to its log. Resolves when the source has stopped. */
export async function runSource(source: Source<unknown>, log: SourceLog, host: SourceHost): Promise<void> {
  const { meter } = host;
  const { signal } = host.context;
  const stopHooks: StopHook[] = [];
  let reportsConnection = false;
  let latestAccepted: Promise<void> | undefined;
  let unstoredBytes = 0;
  const letterStored = new Condition();
  const setConnected = (connected: boolean, cause?: string): void => {
    if (signal.aborted) return;
    log.cause = connected ? undefined : cause;
    if (connected === log.connected) return;
    log.connected = connected;
    host.onStatusChange();
  };
  const context: SourceContext<unknown> = {
    ...host.context,
    logId: log.log.id,
    recent: () => log.recent(),
    get full() {
      return log.full || unstoredBytes >= MAX_UNSTORED_BYTES;
    },
    room: () => letterStored.until(() => unstoredBytes < MAX_UNSTORED_BYTES).then(() => log.room()),
    accept(value, receipt) {
      const accepted = log.accept(value, receipt);
      if (accepted !== latestAccepted) void log.flush();
      return (latestAccepted = accepted);
    },
    acceptLazily: (value, receipt) => log.accept(value, receipt),
    flush: () => log.flush(),
    get position() {
      return log.position;
    },
    confirm: (position) => log.confirm(position),
    unconfirmed: () => log.unconfirmed(),
    onStop: (work) => void stopHooks.push(work),
    drop(reason) {
      meter.received++;
      meter.drop(reason);
    },
    async reject(value, reason, sending) {
      meter.received++;
      meter.failed++;
      const bytes = Math.max(MIN_LETTER_BYTES, sizeOf(value));
      unstoredBytes += bytes;
      await host.reject(value, reason, sending);
      unstoredBytes -= bytes;
      letterStored.notify();
    },
    warnOfLoss(message) {
      if (log.lossWarnings.has(message)) return;
      log.lossWarnings.add(message);
      host.warn(message);
      host.onStatusChange();
    },
    setConnected(connected, cause) {
      reportsConnection = true;
      setConnected(connected, cause);
    },
    setProblems: (problems) => void (signal.aborted || (log.problems = problems)),
    setBacklog: (hasBacklog) => void (signal.aborted || (log.hasBacklog = hasBacklog)),
    fail: (message) => host.onFault(message),
  };
  // A spread or rest copy reads every enumerable field, and would keep `full` and `position` as they were then.
  Object.defineProperty(context, Symbol('not to be copied'), {
    enumerable: true,
    get() {
      host.onFault(COPIED);
      throw new Error(COPIED);
    },
  });
  withRetries(host, () => source.open(context)).then(
    // A source that never calls `setConnected` counts as connected once it is open.
    () => reportsConnection || setConnected(true),
    (error: unknown) => signal.aborted || host.onFault(messageOf(error)),
  );

  await new Promise((resolve) => signal.addEventListener('abort', resolve));
  log.connected = false;
  log.cause = undefined;
  log.problems = [];
  await runStopHooks(stopHooks, host.clock).catch((error: unknown) =>
    host.warn(`could not close: ${messageOf(error)}`),
  );
}

/** The hooks' signal aborts after `STOP_MS`. A hook that is still running a turn later has failed. */
function runStopHooks(hooks: readonly StopHook[], clock: Clock): Promise<unknown> {
  const deadline = new AbortController();
  return new Promise((resolve, reject) => {
    const cancel = clock.after(STOP_MS, () => {
      deadline.abort();
      clock.defer(() => reject(new Error('it took too long')));
    });
    Promise.all(hooks.map(async (hook) => hook(deadline.signal)))
      .finally(cancel)
      .then(resolve, reject);
  });
}
