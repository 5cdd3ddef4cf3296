// Finds sinks whose results can come back to them through a broker.
import { withoutSharePrefix } from '../formats/topics.js';
import {
  edgesOf,
  type Graph,
  reachable,
  selectorOf,
  type SinkStep,
  type SourceStep,
  type Topology,
} from './graph.js';

export interface RunSettings {
  /** The URLs of the cluster's broker. */
  brokerUrls?: readonly string[];
  /** Under `--simulate`, every step uses the cluster's broker. */
  simulated?: boolean;
}

/** Stands for the part of a topic that depends on the data. */
const ANY = '…';
/** The fields of a result that usually hold its input's topic. */
const TOPIC_FIELDS = ['topic', 'sensor', 'key'];

/** A topic that a sink can publish to and a source reads. It closes a loop only if the two share a broker. */
export interface Feedback {
  from: string;
  to: string;
  topic: string;
  brokers: [sink: string | undefined, source: string | undefined];
}

/** Calls the sinks' topic functions. `topicOverride` is the value of `--topic`. */
export function feedbackOf(topology: Topology, topicOverride?: string): Feedback[] {
  const { steps } = topology;
  const sources = steps.filter((step) => step.kind === 'source');
  return steps
    .filter((step) => step.kind === 'sink')
    .flatMap((sink) =>
      sources.flatMap((source): Feedback[] => {
        const topic = sharedTopic(topology, sink, source, topicOverride);
        if (topic === undefined) return [];
        const brokers: Feedback['brokers'] = [
          sink.sink.publication!.broker,
          source.source.subscription!.broker,
        ];
        return [{ from: sink.name, to: source.name, topic, brokers }];
      }),
    );
}

export function loopWarnings(graph: Graph & { feedback: Feedback[] }, run: RunSettings = {}): string[] {
  const feedback = graph.feedback.filter(({ brokers }) => isSameBroker(...brokers, run));
  const edges = [...feedback, ...edgesOf(graph)];
  return feedback
    .filter(({ from, to }) => reachable([to], edges).has(from))
    .map(
      ({ from, to, topic }) =>
        `step "${from}" can publish to ${topic}, which "${to}" reads, so results may loop: ` +
        `publish elsewhere, or list that topic in the option "exclude" of "${to}"`,
    );
}

function sharedTopic(
  topology: Topology,
  sink: SinkStep,
  source: SourceStep,
  topicOverride: string | undefined,
): string | undefined {
  const { publication } = sink.sink;
  const { subscription } = source.source;
  if (!publication || !subscription) return undefined;

  const topicFor = (input: string): string[] => {
    try {
      return [publication.topic({ topology: topology.name, step: sink.name }, placeholderResult(input))];
    } catch {
      // The sink's topic function works only on a real result.
      return [];
    }
  };
  const selector = selectorOf(topology, source, topicOverride);
  return selector.patterns
    .map(({ filter }) => withoutSharePrefix(filter).replace(/[+#]/g, ANY))
    .flatMap((input) => [ANY, input].flatMap(topicFor))
    .find((topic) => selector.patternFor(topic));
}

/** A proxy with every field, to pass to a sink's topic function. */
function placeholderResult(input: string): unknown {
  const anything: unknown = new Proxy(() => {}, {
    apply: () => anything,
    get(_, field) {
      if (typeof field === 'symbol') return field === Symbol.toPrimitive ? () => ANY : undefined;
      return TOPIC_FIELDS.includes(field) ? input : anything;
    },
  });
  return anything;
}

function isSameBroker(
  a: string | undefined,
  b: string | undefined,
  { brokerUrls = [], simulated }: RunSettings,
): boolean {
  if (simulated || a === b) return true;
  const addressesOf = (urls: string | undefined): string[] => (urls?.split(',') ?? brokerUrls).map(addressOf);
  return addressesOf(a).some((address) => addressesOf(b).includes(address));
}

const addressOf = (url: string): string =>
  url
    .trim()
    .toLowerCase()
    .replace(/^mqtt:\/\/|(?::1883)?\/?$/g, '')
    .replace(/^localhost(?=:|$)/, '127.0.0.1');
