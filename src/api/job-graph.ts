// A topology as plain data, from which a server runs it without loading its code. Flink has the same name for it.
import { decode, encode } from '../platform/codec.js';
import { FreshetError } from '../platform/errors.js';
import type { Graph, GraphStep, Step, Topology } from './graph.js';
import { keyFingerprintsOf } from './key-fingerprints.js';
import { dropKey } from './keys.js';
import { type Feedback, feedbackOf } from './loops.js';

const FORMAT = 1;

export interface JobGraph extends Graph {
  readonly format: typeof FORMAT;
  /** For each stateful step, what tells whether its keys have changed. */
  readonly keyFingerprints: [step: string, fingerprint: string][];
  readonly feedback: Feedback[];
}

/** Calls the topology's key and topic functions. `topicOverride` is the value of `--topic`. */
export function jobGraphOf(topology: Topology, topicOverride?: string): JobGraph {
  const { simulate } = topology;
  return {
    format: FORMAT,
    ...pick(topology, 'name', 'checkpointMs', 'syncMs', 'maxDeadLetterBytes'),
    simulate: simulate && pick(simulate, 'rate'),
    steps: topology.steps.map(withoutCode),
    keyFingerprints: [...keyFingerprintsOf(topology)],
    feedback: feedbackOf(topology, topicOverride),
  };
}

/** The stored form. It is msgpack, because limits may be `Infinity`, which JSON cannot hold. */
export const encodeJobGraph = (graph: JobGraph): Uint8Array => encode(graph);

export function decodeJobGraph(bytes: Uint8Array): JobGraph {
  const graph = decode<{ format: number }>(bytes);
  if (graph.format !== FORMAT)
    throw new FreshetError(`a stored topology has format ${graph.format}, which needs a newer Freshet`);
  return graph as JobGraph;
}

/** Parts are users' objects, which may hold anything, so only the known fields are copied. */
function pick<T extends object, K extends keyof T>(from: T, ...keys: K[]): Pick<T, K> {
  return Object.fromEntries(keys.map((key) => [key, from[key]])) as Pick<T, K>;
}

function withoutCode(step: Step): GraphStep {
  const inputs = step.inputs.map(({ keyOf, ...input }) => ({
    ...input,
    keyOf: keyOf && (keyOf === dropKey ? ('dropKey' as const) : ('keyBy' as const)),
  }));
  switch (step.kind) {
    case 'source': {
      const { subscription } = step.source;
      const source = {
        ...pick(step.source, 'name', 'topics'),
        subscription: subscription && pick(subscription, 'broker', 'filters', 'exclude'),
        readmit: !!step.source.readmit,
      };
      return { ...step, inputs, source };
    }
    case 'operator': {
      const { state, implementations } = step.operator;
      const operator = {
        ...pick(step.operator, 'name', 'effects', 'windowMs', 'mayEndBranch'),
        state: state && { ...pick(state, 'version', 'ttlMs', 'maxKeys', 'timers'), alert: !!state.alert },
        implementations: Object.fromEntries(
          Object.entries(implementations).map(([name, each]) => [
            name,
            pick(each, 'irreversible', 'penaltyMs', 'onlyIfPinned'),
          ]),
        ),
      };
      return { ...step, inputs, operator };
    }
    case 'sink': {
      const { publication } = step.sink;
      const sink = {
        ...pick(step.sink, 'name', 'maxBatch', 'concurrency', 'catchUpRate', 'timeoutMs'),
        publication: publication && pick(publication, 'broker'),
      };
      return { ...step, inputs, sink };
    }
    case 'buffer':
      return { ...step, inputs };
  }
}
