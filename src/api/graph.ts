// A topology as plain data: what the builder makes and everything else reads.
import { ensure } from '../platform/collections.js';
import { dropKey } from './keys.js';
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
  /** The step's former names, whose state and log it takes over. */
  was?: string[];
  inputs: Input[];
  /** Only a node with this tag may run the step. */
  on?: string;
  /** Every node with this tag runs its own copy of the step. */
  onEach?: string;
  /** The number of instances at the start of a run, and the fewest. */
  parallelism: number;
  /** The most instances, if the step states its parallelism. */
  maxParallelism?: number;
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
  /** The limits on state that the step's options give, if any. */
  limits?: Pick<StateSpec, 'ttlMs' | 'maxKeys'>;
  /** `operator.state` already covers what the step's RxJS operators keep. */
  isInspected?: boolean;
  /** The names of the step's stateful RxJS operators, in order, if it has any. */
  pipe?: string;
  /** The step has a `volatile` operator, which may hold values outside its state. */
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

/** A validated topology, as `topology()` returns it. */
export interface Topology {
  readonly kind: 'topology';
  readonly name: string;
  /** Each step comes after all of its inputs. */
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

interface Edge<Vertex = string> {
  from: Vertex;
  to: Vertex;
}

/** `starts`, and every vertex to which a path of `edges` leads from one of them. */
export function reachable<Vertex>(starts: Iterable<Vertex>, edges: Iterable<Edge<Vertex>>): Set<Vertex> {
  const successors = new Map<Vertex, Vertex[]>();
  for (const { from, to } of edges) ensure(successors, from, () => []).push(to);
  const reached = new Set(starts);
  for (const from of reached) for (const to of successors.get(from) ?? []) reached.add(to);
  return reached;
}

export function edgesOf({ steps }: Topology): Edge[] {
  return steps.flatMap(({ name, inputs }) => inputs.map(({ from }) => ({ from, to: name })));
}

/** The step with this name, and every step that its output reaches, in the topology's order. */
export function stepsFrom(topology: Topology, name: string): Step[] {
  const reached = reachable([name], edgesOf(topology));
  return topology.steps.filter((step) => reached.has(step.name));
}

/** The names of the steps whose input all has a key, apart from what is broadcast. */
export function keyedSteps({ steps }: Topology): Set<string> {
  const keyed = new Set<string>();
  for (const { name, inputs } of steps) {
    const direct = inputs.filter(({ broadcast }) => !broadcast);
    const hasKey = ({ from, keyOf }: Input): boolean => (keyOf ? keyOf !== dropKey : keyed.has(from));
    if (direct.length > 0 && direct.every(hasKey)) keyed.add(name);
  }
  return keyed;
}

/** Whether no step downstream of this one keeps state. Buffers and sinks keep none. */
export function isStatelessAfter(topology: Topology, { name }: Step): boolean {
  const downstream = stepsFrom(topology, name).slice(1);
  return !downstream.some((step) => step.kind === 'operator' && (step.operator.state || step.isVolatile));
}

/** The source that `--topic`, `feed` and `--simulate` apply to. */
export function mainSourceOf(topology: Topology): SourceStep | undefined {
  return topology.steps.find((step): step is SourceStep => step.kind === 'source' && !!step.source.topics);
}
