import { isObservable, type OperatorFunction } from 'rxjs';
import type { z } from 'zod';
import { FreshetError } from '../platform/errors.js';
import { describeIssues, InvalidPart } from './declaration.js';
import { type Input, keyedSteps, type OperatorStep, type Step, type Topology } from './graph.js';
import { inspectPipe, withPipes } from './inspect.js';
import { joinLatestOptions, joinOperator, joinWithinOptions } from './join.js';
import type { JoinLatestOptions, JoinSpec, JoinWithinOptions, Timed } from './join.js';
import { dropKey } from './keys.js';
import { logOptions, operatorOptions, sinkOptions, sourceOptions, topologyOptions } from './options.js';
import type { LogOptions, OperatorOptions, SinkOptions, SourceOptions, TopologyOptions } from './options.js';
import { defineOperator, type Operator, RXJS_STEP, type Sink, type Source } from './parts.js';
import { RefusedPipe } from './rxjs/pipe.js';
import { inert } from './rxjs/wrappers.js';
import { checkName, refuse, validate } from './validate.js';

/** A stream of values: the output of one or more steps. To fork it, add several steps to the same stream. */
export interface Stream<T> {
  /** Adds a step that runs a Freshet operator or an RxJS operator, and returns the step's output. */
  pipe<O>(
    name: string,
    operator: Operator<T, O> | OperatorFunction<T, O>,
    options?: OperatorOptions,
  ): Stream<O>;
  /**
   * Gives each value a key. Until the next `keyBy`, the key decides which instance of a step handles the value, and
   * which state it sees.
   */
  keyBy(keyOf: (value: T) => string | number): Stream<T>;
  /** Removes the key, so that the next step keeps one state for all values. */
  unkeyed(): Stream<T>;
  /** Sends each value to every parallel instance of the next step. */
  broadcast(): Stream<T>;
  /** Combines this stream with others. */
  merge<Others extends unknown[]>(
    ...others: { [K in keyof Others]: Stream<Others[K]> }
  ): Stream<T | Others[number]>;
  /**
   * Combines each value with the newest `right` value of its key whose `time` is not after its own, or with `undefined`.
   * Both streams need a key, unless `right` is a broadcast.
   */
  joinLatest<R extends Timed, O>(
    name: string,
    right: Stream<R> & NeedsTime<T>,
    combine: (left: T, right: R | undefined) => O,
    options?: JoinLatestOptions,
  ): Stream<O>;
  /**
   * Combines each pair of values that have one key, and whose times are at most `withinMs` apart. Both streams need a
   * key. With `unmatched`, a value that finds no partner is combined with `undefined`.
   */
  joinWithin<R extends Timed, O, Unmatched extends JoinWithinOptions['unmatched'] = undefined>(
    name: string,
    right: Stream<R> & NeedsTime<T>,
    options: JoinWithinOptions & { unmatched?: Unmatched },
    combine: (
      left: T | (Unmatched extends 'right' | 'both' ? undefined : never),
      right: R | (Unmatched extends 'left' | 'both' ? undefined : never),
    ) => O,
  ): Stream<O>;
  /** Adds a log on disk. The steps after it can stall, fail or be unreachable without delaying the steps before it. */
  buffer(name: string, options?: LogOptions): Stream<T>;
  /** Adds a step that writes the values out. Every branch must end in a sink. */
  sink(name: string, sink: Sink<T>, options?: SinkOptions): void;
}

/** Makes a join a compile error if its left values have no event time. */
type NeedsTime<T> = [T] extends [Timed] ? unknown : { 'the left values need a time': number };

export interface TopologyBuilder {
  /** Adds a step that takes in data, and returns its output. */
  source<T>(name: string, source: Source<T>, options?: SourceOptions): Stream<T>;
}

function optionsOf<Schema extends z.ZodType>(step: string, schema: Schema, given: unknown): z.output<Schema> {
  checkName('step', step);
  const result = schema.safeParse(given ?? {});
  return result.success ? result.data : refuse(step, `bad option: ${describeIssues(result.error)}`);
}

function checkPart(step: string, part: unknown, kind: Step['kind']): void {
  if (part instanceof InvalidPart) refuse(step, part.problem);
  const found = (part as { kind?: string } | undefined)?.kind ?? typeof part;
  if (found === kind) return;
  const hint = found === 'function' ? `: if it makes the ${kind}, call it with ()` : '';
  refuse(step, `expected a part of kind "${kind}", but got "${found}"${hint}`);
}

/**
 * Wraps a plain RxJS operator. Passing `map` in place of `map(f)` is detected only when the pipe is built, because
 * calling the function here might start work.
 */
function fromRxjs<I, O>(given: OperatorFunction<I, O>): Operator<I, O> {
  const apply: OperatorFunction<I, O> = (source) => {
    const output = given(source);
    if (isObservable(output)) return output;
    throw new RefusedPipe('it is no RxJS operator: if it makes the operator, call it with ()');
  };
  return defineOperator(RXJS_STEP, { implementations: { rxjs: () => apply } });
}

function streamOf<T>(steps: Step[], inputs: Input[]): Stream<T> {
  const rerouted = (routing: Omit<Input, 'from'>): Stream<T> =>
    streamOf(
      steps,
      inputs.map(({ from }) => ({ from, ...routing })),
    );

  const stream: Stream<T> = {
    pipe(name, given, options) {
      const { implementation: pinned, ttlMs, maxKeys, ...rest } = optionsOf(name, operatorOptions, options);
      const part = typeof given === 'function' ? fromRxjs(given) : given;
      checkPart(name, part, 'operator');
      const limits =
        (ttlMs ?? maxKeys) ? { ...(ttlMs && { ttlMs }), ...(maxKeys && { maxKeys }) } : undefined;
      const state = part.state && { ...part.state, ...limits };
      const operator = { ...part, state } as Operator<unknown, unknown>;
      const step: OperatorStep = {
        kind: 'operator',
        name,
        inputs,
        operator,
        pinned,
        limits,
        ...parallelStep(rest),
      };
      if (!inert.has(given)) return add(steps, step);
      return add(steps, withPipes(step, { rxjs: inspectPipe(name, operator.implementations.rxjs!) }));
    },
    keyBy: (keyOf) => rerouted({ keyOf: keyOf as Input['keyOf'] }),
    unkeyed: () => rerouted({ keyOf: dropKey }),
    broadcast: () => rerouted({ keyOf: dropKey, broadcast: true }),
    merge: (...others) => streamOf(steps, [...inputs, ...others.flatMap(inputsOfStream)]),
    joinLatest: (name, right, combine, options) =>
      addJoin(steps, name, inputs, right, {
        kind: 'joinLatest',
        ...optionsOf(name, joinLatestOptions, options),
        combine,
        leftInputs: inputs.length,
      }),
    joinWithin: (name, right, options, combine) =>
      addJoin(steps, name, inputs, right, {
        kind: 'joinWithin',
        ...optionsOf(name, joinWithinOptions, options),
        combine,
        leftInputs: inputs.length,
      }),
    buffer: (name, options) =>
      add(steps, { kind: 'buffer', name, inputs, ...logStep(optionsOf(name, logOptions, options)) }),
    sink(name, sink, options) {
      const checked = optionsOf(name, sinkOptions, options);
      checkPart(name, sink, 'sink');
      add(steps, { kind: 'sink', name, inputs, sink: sink as Sink<unknown>, ...parallelStep(checked) });
    },
  };
  streamInputs.set(stream, inputs);
  return stream;
}

const streamInputs = new WeakMap<object, Input[]>();

function inputsOfStream(stream: unknown): Input[] {
  const inputs = streamInputs.get(stream as object);
  if (inputs) return inputs;
  throw new FreshetError('merge takes streams that are already defined: a topology cannot have a cycle');
}

function addJoin<O>(steps: Step[], name: string, left: Input[], stream: unknown, join: JoinSpec): Stream<O> {
  const right =
    streamInputs.get(stream as object) ?? refuse(name, `${join.kind} takes a stream after the name`);
  if (typeof join.combine !== 'function')
    refuse(name, `${join.kind} needs a function that combines two tuples`);
  const { on, onEach, was, parallelism } = join;
  const step: OperatorStep = {
    kind: 'operator',
    name,
    inputs: [...left, ...right],
    operator: joinOperator(join),
    isInspected: true,
    ...parallelStep({ on, onEach, was, parallelism }),
  };
  const isKeyed = (inputs: Input[]): boolean =>
    keyedSteps({ steps: [...steps, { ...step, inputs }] }).has(name);
  const mayBroadcast = join.kind === 'joinLatest' && right.every(({ broadcast }) => broadcast);
  if (!mayBroadcast && step.inputs.some(({ broadcast }) => broadcast))
    refuse(name, 'only the whole right side of joinLatest can be a broadcast');
  if (left.some(({ broadcast }) => broadcast)) refuse(name, 'its left side cannot be a broadcast');
  if (!mayBroadcast && !isKeyed(right))
    refuse(
      name,
      `its right side has no key: give it a keyBy${join.kind === 'joinLatest' ? ', or broadcast it' : ''}`,
    );
  if (!isKeyed(left) && (!mayBroadcast || (step.maxParallelism ?? 1) > 1))
    refuse(name, `its left side has no key: give it a keyBy${mayBroadcast ? ' to run in parallel' : ''}`);
  return add(steps, step);
}

function logStep<Options extends z.output<typeof logOptions>>({ maxBytes, whenFull, ...rest }: Options) {
  return { ...rest, parallelism: 1, log: { maxBytes, whenFull } };
}

function parallelStep<Options extends z.output<typeof sinkOptions>>({
  parallelism: given,
  ...rest
}: Options) {
  const range = typeof given === 'number' ? { min: given, max: given } : given;
  return { ...rest, parallelism: range?.min ?? 1, ...(range && { maxParallelism: range.max }) };
}

function add<T>(steps: Step[], step: Step): Stream<T> {
  steps.push(step);
  return streamOf(steps, [{ from: step.name }]);
}

/**
 * Defines a topology. `build` adds its steps. Export the result as the default export of the topology's file.
 * @throws if the topology could not run, with the name of the step at fault.
 */
export function topology(
  name: string,
  build: (t: TopologyBuilder) => void,
  options?: TopologyOptions,
): Topology {
  const settings = topologyOptions.safeParse(options ?? {});
  if (!settings.success)
    throw new FreshetError(`bad option of the topology: ${describeIssues(settings.error)}`);

  const steps: Step[] = [];
  build({
    source(step, source, given) {
      const checked = logStep(optionsOf(step, sourceOptions, given));
      checkPart(step, source, 'source');
      return add(steps, { kind: 'source', name: step, inputs: [], source, ...checked });
    },
  });
  return validate({ kind: 'topology', name, steps, ...settings.data });
}
