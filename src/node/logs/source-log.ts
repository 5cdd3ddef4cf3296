import type { Batch } from '../../storage/log/segment.js';
import { Tuple } from '../../task/tuple.js';
import type { LoggedValue } from '../../topology/context.js';
import { NO_KEY } from '../../topology/keys.js';
import { StepLog } from './step-log.js';

const RECENT_VALUES = 1_024;

export type SourceRecord = [value: unknown, at: number, receipt: unknown];

/** What a source has accepted. A record can be read as soon as it is written. */
export class SourceLog extends StepLog<SourceRecord> {
  override connected = false;

  get readable(): number {
    return this.log.end;
  }

  get watermark(): number {
    return this.pending[0]?.[1] ?? this.host.clock.now();
  }

  accept(value: unknown, receipt: unknown): Promise<void> {
    this.host.meter.received++;
    return this.write([value, this.host.clock.now(), receipt]);
  }

  recent(): LoggedValue<unknown>[] {
    const records = [...this.log.tail(RECENT_VALUES), ...this.pending].slice(-RECENT_VALUES);
    return records.map(([value, , receipt]) => ({ value, receipt }));
  }

  tupleAt({ records, first, session }: Batch<SourceRecord>, position: number): Tuple {
    const [value, at] = records[position - first]!;
    return new Tuple(value, NO_KEY, { log: session, position, at }, 0);
  }
}
