import type { Delivery } from '../api/context.js';
import { resultJson } from '../formats/result-json.js';
import { messageOf } from '../platform/errors.js';
import { systemClock } from '../platform/clock.js';
import { stderrLogger } from '../platform/logger.js';
import { Throttle } from '../platform/throttle.js';
import type { Gap } from '../tools/replay/kept-input.js';
import type { Range } from '../tools/replay/range.js';
import type { Outcome, Progress } from '../tools/replay/replay.js';
import type { Scope } from '../tools/replay/scope.js';
import type { Tuple } from '../runtime/tuple.js';
import type { ReplayListener } from '../tools/replay/environment.js';
import { groupedCount } from './format.js';
import { outputDrained } from './output.js';

const PROGRESS_MS = 2_000;
const WARNING_WINDOW_MS = 30_000;
const REJECTIONS_SHOWN = 10;

const log = stderrLogger();
const date = (time: number): string => new Date(time).toJSON() ?? String(time);

function jsonOf(value: unknown): string {
  try {
    return resultJson(value, undefined);
  } catch (error) {
    // The real sink may accept a value that JSON cannot hold, so this is not fatal.
    return JSON.stringify(messageOf(error));
  }
}

/** Prints a replay's results on standard output, and its progress and warnings on standard error. */
export class ReplayReport implements ReplayListener {
  readonly drained = outputDrained;
  private readonly resultsBySink = new Map<string, number>();
  private readonly rejectionsByStep = new Map<string, number>();
  private readonly sameText = new Throttle(systemClock, 1, WARNING_WINDOW_MS);
  private readonly reportedGaps = new Set<string>();
  private shownAt = systemClock.monotonic();

  constructor(
    private readonly scope: Scope,
    private readonly range: Range & { warmFrom: number },
    private readonly written: readonly string[],
  ) {
    const { topology, simulated, warnings } = scope;
    const name = simulated ? `the simulated input of ${topology.name}` : topology.name;
    log('info', `replaying ${name} from ${date(range.from)} to ${date(range.to)}`);
    for (const warning of warnings) this.warn(warning);
    for (const step of topology.steps) if (step.kind === 'sink') this.resultsBySink.set(step.name, 0);
  }

  warn(message: string): void {
    if (this.sameText.admits(message)) log('warn', message);
  }

  onProgress({ time, share, records }: Progress): void {
    const now = systemClock.monotonic();
    if (now - this.shownAt < PROGRESS_MS) return;
    this.shownAt = now;
    const doing =
      time < this.range.from ? 'warming' : time < this.range.to ? 'replaying' : 'looking for late data';
    log(
      'info',
      `${Math.floor(100 * share)}%: ${doing} at ${date(time)}, ${groupedCount(records, 'record')} read`,
    );
  }

  onGap(source: string, { since, until }: Gap): void {
    const { from, to } = this.range;
    const when = since === -Infinity ? `before ${date(until)}` : `between ${date(since)} and ${date(until)}`;
    if (since >= to || this.reportedGaps.has(`${source} ${when}`)) return;
    this.reportedGaps.add(`${source} ${when}`);
    if (until > from)
      log('warn', `part of the range is no longer kept: "${source}" lacks its input from ${when}`);
    else if (this.scope.warmed.has(source))
      log('info', `state is warmed without the input of "${source}" from ${when}`);
  }

  onResults(sink: string, batch: readonly Delivery<unknown>[]): void {
    const lines = batch.map(
      ({ id, value }) => `{"sink":"${sink}","id":${JSON.stringify(id)},"value":${jsonOf(value)}}\n`,
    );
    process.stdout.write(lines.join(''));
    this.resultsBySink.set(sink, this.resultsBySink.get(sink)! + batch.length);
  }

  onRejected(step: string, reason: string, { id, origin }: Tuple): void {
    const count = (this.rejectionsByStep.get(step) ?? 0) + 1;
    this.rejectionsByStep.set(step, count);
    if (count <= REJECTIONS_SHOWN) log('warn', `${step} rejected ${id} of ${date(origin.at)}: ${reason}`);
  }

  onFinished({ records, firstAt, leftOut }: Outcome): void {
    if (records === 0) log('warn', 'no kept input arrived in the range');
    if (firstAt > this.range.from && firstAt < Infinity && this.reportedGaps.size === 0)
      log('info', `the kept input starts at ${date(firstAt)}`);
    for (const { step, reason, count, start, end } of leftOut) {
      const why =
        reason === 'cut'
          ? 'since part of the input arrived outside the range: widen it'
          : 'since part of the input may no longer be kept, or came before --warm-from';
      log(
        'warn',
        `${step}: left out ${groupedCount(count, 'window')} between ${date(start)} and ${date(end)}, ${why}`,
      );
    }
    for (const [step, count] of this.rejectionsByStep)
      log('warn', `${step} rejected ${groupedCount(count, 'tuple')}`);
    const outputs = [...this.resultsBySink].map(
      ([sink, count]) =>
        `${groupedCount(count, 'result')} ${this.written.includes(sink) ? 'written to' : 'printed for'} ${sink}`,
    );
    log('info', `replayed ${groupedCount(records, 'record')}: ${outputs.join(', ')}`);
  }
}
