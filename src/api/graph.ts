// A topology as plain data: what the builder makes and everything else reads.
import type { Operator, Simulator, Sink, Source, StateSpec } from './parts.js';

export interface Input {
  /** The upstream step's name. */
  from: string;
  keyOf?: (value: unknown) => string | number;
  /** Every instance gets every tuple. */
  broadcast?: boolean;
}

export interface LogLimits {
  maxBytes: number;
  whenFull: 'wait' | 'dropOldest';
}

interface StepBase {
  name: string;
  /** Its former names, whose state and log it takes over. */
  was?: string[];
  inputs: Input[];
  /** Only a node with this tag may run it. */
  on?: string;
  /** Every node with this tag runs its own copy. */
  onEach?: string;
  parallelism: number;
}

export interface SourceStep extends StepBase {
  kind: 'source';
  source: Source<unknown>;
  log: LogLimits;
  /** How long processed input is kept for `freshet replay`. */
  keepMs: number;
}

export interface OperatorStep extends StepBase {
  kind: 'operator';
  operator: Operator<unknown, unknown>;
  /** The implementation that the user chose. */
  pinned?: string;
  /** The step's own limits on its state, where it states any. */
  limits?: Pick<StateSpec, 'ttlMs' | 'maxKeys'>;
  /** Whether `operator.state` already covers what its RxJS operators keep. */
  isInspected?: boolean;
  /** Its RxJS operators that keep state, in order, if it has any. */
  pipe?: string;
  /** It has a `volatile` operator, which may hold values outside its state. */
  isVolatile?: boolean;
}

export interface BufferStep extends StepBase {
  kind: 'buffer';
  log: LogLimits;
}

export interface SinkStep extends StepBase {
  kind: 'sink';
  sink: Sink<unknown>;
}

export type Step = SourceStep | OperatorStep | BufferStep | SinkStep;

export interface Topology {
  readonly kind: 'topology';
  readonly name: string;
  /** Each comes after all of its inputs. */
  readonly steps: readonly Step[];
  readonly checkpointMs: number;
  readonly syncMs?: number;
  readonly maxDeadLetterBytes: number;
  readonly simulate?: Simulator;
}

/** The name of the part that a step runs. */
export function partNameOf(step: Step): string {
  switch (step.kind) {
    case 'source':
      return step.source.name;
    case 'operator':
      return step.operator.name;
    case 'sink':
      return step.sink.name;
    case 'buffer':
      return 'buffer';
  }
}

/** Whether no step that this one's output reaches keeps state. Buffers and sinks keep none. */
export function isStatelessAfter({ steps }: Topology, { name }: Step): boolean {
  const reached = new Set([name]);
  for (const step of steps) {
    if (!step.inputs.some(({ from }) => reached.has(from))) continue;
    if (step.kind === 'operator' && (step.operator.state || step.isVolatile)) return false;
    reached.add(step.name);
  }
  return true;
}

/** The source that `--topic`, `feed` and `--simulate` aim at. */
export function mainSourceOf(topology: Topology): SourceStep | undefined {
  return topology.steps.find((step): step is SourceStep => step.kind === 'source' && !!step.source.topics);
}
