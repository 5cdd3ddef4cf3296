// The systems around Freshet, which never fail for good: the sensors' queues, and the stores that take results.
import { defineSink, defineSource, type Sink, type Source, type SourceContext } from '../../src/index.js';
import { pause } from '../../src/platform/clock.js';
import type { Dice } from '../world/dice.js';
import type { Disk } from '../world/disk.js';
import type { Process } from '../world/process.js';
import type { Scheduler } from '../world/scheduler.js';
import type { Fleet } from './fleet.js';
import type { Oracle } from './oracle.js';
import type { Reading, Tally } from './readings.js';

export const READINGS = 60;
/** Readings come in bursts, all through the faults and a little beyond. */
const BURST = { readings: 3, everyMs: 400 };
export const LAST_READING_MS = (READINGS / BURST.readings) * BURST.everyMs;

export class ExternalSystems {
  /** Until this time, sinks fail or hang. */
  sinksDownUntil = 0;
  /** While this is false, some valid readings become dead letters. */
  isBugFixed = false;
  /** By sensor: how many readings its source has acknowledged. */
  private readonly acknowledged = new Map<string, { count: number; disk: Disk }>();

  constructor(
    readonly dice: Dice,
    private readonly scheduler: Scheduler,
    private readonly oracle: Oracle,
    private readonly padding: string,
    private readonly fleet: Fleet,
  ) {}

  /** Only a topology that sets `syncMs` may lose acknowledged readings to a power cut. */
  onPowerCut(disk: Disk): void {
    if (this.fleet.design.syncMs === undefined) return;
    for (const [sensor, record] of this.acknowledged)
      if (record.disk === disk) this.acknowledged.delete(sensor);
  }

  /** The source resumes after the last reading in its log, so readings lost to a power cut are sent again. */
  sensors(process: Process): Source<Reading> {
    return defineSource('sensors', { open: (context) => void this.feed(context, process) });
  }

  ordered(process: Process): Sink<Reading> {
    return this.sink(process, (value, id) => this.oracle.onResult(value, id));
  }

  tallies(process: Process): Sink<Tally> {
    return this.sink(process, (value) => this.oracle.onTally(value));
  }

  private async feed(context: SourceContext<Reading>, process: Process): Promise<void> {
    if (!process.alive) return;
    const sensor = context.onEach ? `${context.step}@${context.node}` : context.step;
    const { disk } = this.fleet.machines.get(process.name)!;
    let n = (context.recent().at(-1)?.value.n ?? disk.firstPositionOf(`source-${sensor}`) - 1) + 1;
    const { count = 0 } = this.acknowledged.get(sensor) ?? {};
    if (n < count) this.oracle.fail(`${sensor} acknowledged ${count} readings, and its log holds ${n}`);

    while (n < READINGS && !context.signal.aborted) {
      const due = Math.min(READINGS, BURST.readings * Math.ceil(this.scheduler.now / BURST.everyMs), n + 10);
      let written: Promise<void> | undefined;
      for (; n < due && !context.full; n++) {
        this.oracle.onSend({ sensor, n });
        written = context.accept({ sensor, n, digest: 0, padding: this.padding });
      }
      if (written && this.dice.chance(0.2)) this.sendGarbage(context, process);
      await written;
      if (!process.alive || context.signal.aborted) return;
      // Readings that an earlier process left in the log may be unsynced, until a later write is acknowledged.
      if (written) this.acknowledged.set(sensor, { count: n, disk });
      await context.room();
      if (!written) await pause(process.clock, BURST.everyMs, context.signal);
    }
  }

  private sendGarbage(context: SourceContext<Reading>, process: Process): void {
    const garbage = this.oracle.nextGarbage();
    void context
      .reject(garbage, 'it is garbage')
      .then(() => process.alive && this.oracle.onGarbageAcknowledged(garbage));
  }

  private sink<T>(process: Process, record: (value: T, id: string) => void): Sink<T> {
    const { dice, scheduler } = this;
    return defineSink('outside', {
      open: () => ({
        write: async (batch) => {
          if (this.fleet.isDeclaredDead(process))
            this.oracle.fail(`${process.name} wrote after it was given up`);
          const downMs = this.sinksDownUntil - scheduler.now;
          if (downMs > 0 && dice.chance(0.5)) throw new Error('the store is down');
          await process.sleep(Math.max(0, downMs) + dice.between(0, 5));
          for (const { value, id } of batch) if (process.mayAct()) record(value, id);
        },
      }),
    });
  }
}
