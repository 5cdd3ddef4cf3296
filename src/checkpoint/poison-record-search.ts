// Finds a record that kills its node. After two crashes with no checkpoint of a log between them, that log is read
// a few records at a time, and fewer after each further crash. A single record that crashes twice is rejected.
// A record that hangs its node is found too, since the node's watchdog makes a crash of the hang.
// Suspicion rests on each log by itself, since a region goes on without a log whose node is down.
import type { BarrierOrder } from '../protocol/regions.js';
import type { MetadataFile } from '../stores/checkpoints/metadata-file.js';

const STRIKES = 2;
const LONGEST_STRIDE = 256;
const NARROWING = 16;

type Step = NonNullable<BarrierOrder['step']>;

interface Suspicion {
  strikes: number;
  /** Records a step, or 0 at full speed. */
  stride: number;
  calmSteps: number;
}

export interface PoisonSearchState {
  /** The logs whose records are flowing, each with its stride. A crash now counts against them. */
  exposed: Map<string, number>;
  suspects: Map<string, Suspicion>;
}

const afresh = (stride: number): Suspicion => ({ strikes: 0, stride, calmSteps: 0 });

/** Its state is stored, since the crash may be that of the process which drives the region. */
export class PoisonRecordSearch {
  private state: PoisonSearchState = { exposed: new Map(), suspects: new Map() };
  /** By node: what was exposed when it fell silent. Only its return tells whether it had crashed. */
  private readonly silences = new Map<string, PoisonSearchState['exposed']>();

  constructor(private readonly note: MetadataFile<PoisonSearchState>) {}

  async load(): Promise<void> {
    this.state = (await this.note.read()) ?? this.state;
    this.onCrash();
  }

  /** What to read next, unless all these logs may be read at full speed. */
  nextStep(heads: readonly string[]): Step | undefined {
    const head = heads.find((id) => this.suspicionOf(id).stride > 0);
    if (head === undefined) return undefined;
    const { stride, strikes } = this.suspicionOf(head);
    return { head, records: stride, skip: stride === 1 && strikes >= STRIKES };
  }

  /** Whether one more crash would get a record of these logs rejected. */
  isVerdictDue(heads: readonly string[]): boolean {
    return heads
      .map((head) => this.suspicionOf(head))
      .some(({ stride, strikes }) => stride === 1 && strikes === STRIKES - 1);
  }

  expose(heads: readonly string[]): Promise<void> {
    this.state.exposed = new Map(heads.map((head) => [head, this.suspicionOf(head).stride]));
    return this.save();
  }

  /** A process that runs part of the region has died. */
  onCrash(): void {
    this.blame(this.endExposure());
  }

  onSilence(node: string): void {
    this.silences.set(node, this.endExposure());
  }

  /** A node that is not part of the region now has turned out to have died. */
  onCrashElsewhere(node: string): void {
    this.blame(this.silences.get(node) ?? new Map<string, number>());
    this.silences.delete(node);
  }

  /** These logs have been read at full speed up to a checkpoint. */
  async onCheckpoint(heads: readonly string[]): Promise<void> {
    const { size } = this.state.suspects;
    for (const head of heads) this.acquit(head);
    if (this.state.suspects.size < size) await this.save();
  }

  onStep({ head, skip }: Step, moved: boolean): Promise<void> {
    const { stride, calmSteps } = this.suspicionOf(head);
    const isCalm = calmSteps + 1 >= 2 * NARROWING;
    this.acquit(head);
    if (moved && !skip && !(isCalm && stride === LONGEST_STRIDE)) {
      const next = isCalm ? afresh(stride * NARROWING) : { ...afresh(stride), calmSteps: calmSteps + 1 };
      this.state.suspects.set(head, next);
    }
    return this.rest();
  }

  /** Nothing is flowing. */
  rest(): Promise<void> {
    this.endExposure();
    return this.save();
  }

  private suspicionOf(head: string): Suspicion {
    return this.state.suspects.get(head) ?? afresh(0);
  }

  private endExposure(): PoisonSearchState['exposed'] {
    const { exposed } = this.state;
    this.state.exposed = new Map();
    return exposed;
  }

  private blame(exposed: PoisonSearchState['exposed']): void {
    for (const [head, strideThen] of exposed) {
      const { stride, strikes } = this.suspicionOf(head);
      // News of a crash at a longer stride says nothing about the records of this one.
      if (stride !== strideThen) continue;
      let next = { ...afresh(stride), strikes: strikes + 1 };
      if (stride > 1) next = afresh(stride / NARROWING);
      else if (stride === 0 && next.strikes >= STRIKES) next = afresh(LONGEST_STRIDE);
      this.state.suspects.set(head, next);
      // Only an attempt that begins after this strike may give the next one.
      if (stride === 1)
        for (const other of [this.state.exposed, ...this.silences.values()]) other.delete(head);
    }
  }

  private acquit(head: string): void {
    this.state.suspects.delete(head);
    for (const exposed of this.silences.values()) exposed.delete(head);
  }

  private save(): Promise<void> {
    return this.note.write(this.state);
  }
}
