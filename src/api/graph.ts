// A `Graph` is a topology's steps and settings, which is all that a coordinator needs. A `Topology` adds the code.
import { TopicSelector } from '../formats/topic-selector.js';
import { ensure } from '../platform/collections.js';
import type { JoinSpec } from './join.js';
import { dropKey } from './keys.js';
import type {
  Implementation,
  MqttPublication,
  Operator,
  Simulator,
  Sink,
  Source,
  StateSpec,
} from './parts.js';

type KeyFunction = (value: unknown) => string | number;

export interface GraphInput {
  /** The upstream step's name. */
  from: string;
  /** Where there is no code, a word says whether the function gives a key or drops it. */
  keyOf?: KeyFunction | 'keyBy' | 'dropKey';
  /** Every instance gets every tuple. */
  broadcast?: boolean;
}

export interface Input extends GraphInput {
  keyOf?: KeyFunction;
}

export interface LogLimits {
  maxBytes: number;
  whenFull: 'wait' | 'dropOldest';
}

interface StepBase {
  name: string;
  /** The step's former names, whose state and log it takes over. */
  was?: string[];
  inputs: GraphInput[];
  /** Only a node with this tag may run the step. */
  on?: string;
  /** Every node with this tag runs its own copy of the step. */
  onEach?: string;
  /** The number of instances at the start of a run, and the fewest. */
  parallelism: number;
  /** The most instances, if the step states its parallelism. */
  maxParallelism?: number;
}

export interface GraphSource extends StepBase {
  kind: 'source';
  source: Pick<Source<unknown>, 'name' | 'topics' | 'subscription'> & {
    /** Truthy if the source has this function. */
    readmit?: unknown;
  };
  log: LogLimits;
  /** How long processed input is kept for `freshet replay`. */
  keepMs: number;
}

export interface GraphOperator extends StepBase {
  kind: 'operator';
  operator: Pick<Operator<unknown, unknown>, 'name' | 'effects' | 'windowMs' | 'mayEndBranch'> & {
    state?: Omit<StateSpec, 'bytesOf' | 'alert'> & {
      /** Truthy if the state has this function. */
      alert?: unknown;
    };
    implementations: Record<string, Omit<Implementation<unknown, unknown>, 'build' | 'load' | 'adopt'>>;
  };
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

export interface GraphBuffer extends StepBase {
  kind: 'buffer';
  log: LogLimits;
}

export interface GraphSink extends StepBase {
  kind: 'sink';
  sink: Omit<Sink<unknown>, 'kind' | 'open' | 'accepts' | 'publication'> & {
    publication?: Pick<MqttPublication, 'broker'>;
  };
}

export type GraphStep = GraphSource | GraphOperator | GraphBuffer | GraphSink;

export interface Graph<S extends GraphStep = GraphStep> {
  readonly name: string;
  /** Each step comes after all of its inputs. */
  readonly steps: readonly S[];
  readonly checkpointMs?: number;
  readonly syncMs?: number;
  readonly maxDeadLetterBytes: number;
  readonly simulate?: Pick<Simulator, 'rate'>;
}

/**
 * The default time between checkpoints, by who drives the region. A standalone region is usually on a gateway's flash,
 * where each checkpoint rewrites four to six pages however little has changed.
 */
export const CHECKPOINT_MS = { coordinated: 1_000, standalone: 3_000 };

export const checkpointMsOf = ({ checkpointMs }: Graph, driver: keyof typeof CHECKPOINT_MS): number =>
  checkpointMs ?? CHECKPOINT_MS[driver];

export interface SourceStep extends GraphSource {
  inputs: Input[];
  source: Source<unknown>;
}

export interface OperatorStep extends GraphOperator {
  inputs: Input[];
  operator: Operator<unknown, unknown> & { readonly join?: JoinSpec };
}

export interface BufferStep extends GraphBuffer {
  inputs: Input[];
}

export interface SinkStep extends GraphSink {
  inputs: Input[];
  sink: Sink<unknown>;
}

export type Step = SourceStep | OperatorStep | BufferStep | SinkStep;

/** A validated topology, as `topology()` returns it. */
export interface Topology extends Graph<Step> {
  readonly kind: 'topology';
  readonly simulate?: Simulator;
}

/** The name of the part that a step runs. */
export function partNameOf(step: GraphStep): string {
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

export function edgesOf({ steps }: Graph): Edge[] {
  return steps.flatMap(({ name, inputs }) => inputs.map(({ from }) => ({ from, to: name })));
}

/** Whether the step needs no reader. */
export const mayEndBranch = (step: GraphStep): boolean =>
  step.kind === 'sink' || (step.kind === 'operator' && !!step.operator.mayEndBranch);

/** The step with this name, and every step that its output reaches, in the topology's order. */
export function stepsFrom<S extends GraphStep>(topology: Graph<S>, name: string): S[] {
  const reached = reachable([name], edgesOf(topology));
  return topology.steps.filter((step) => reached.has(step.name));
}

/** The names of the steps whose input all has a key, apart from what is broadcast. */
export function keyedSteps({ steps }: Pick<Graph, 'steps'>): Set<string> {
  const keyed = new Set<string>();
  for (const { name, inputs } of steps) {
    const direct = inputs.filter(({ broadcast }) => !broadcast);
    const hasKey = ({ from, keyOf }: GraphInput): boolean =>
      keyOf ? keyOf !== dropKey && keyOf !== 'dropKey' : keyed.has(from);
    if (direct.length > 0 && direct.every(hasKey)) keyed.add(name);
  }
  return keyed;
}

/** Whether no step downstream of this one keeps state. Buffers and sinks keep none. */
export function isStatelessAfter(topology: Graph, { name }: GraphStep): boolean {
  const downstream = stepsFrom(topology, name).slice(1);
  return !downstream.some((step) => step.kind === 'operator' && (step.operator.state || step.isVolatile));
}

/** The source that `--topic`, `feed` and `--simulate` apply to. */
export function mainSourceOf<S extends GraphStep>(topology: Graph<S>): Extract<S, GraphSource> | undefined {
  return topology.steps.find(
    (step): step is Extract<S, GraphSource> => step.kind === 'source' && !!step.source.topics,
  );
}

/** The topics that a source with a `subscription` takes. `topicOverride` is the value of `--topic`. */
export function selectorOf(topology: Graph, step: GraphSource, topicOverride?: string): TopicSelector {
  const { filters, exclude } = step.source.subscription!;
  return new TopicSelector(
    topicOverride && step === mainSourceOf(topology) ? [topicOverride] : filters,
    exclude,
  );
}
