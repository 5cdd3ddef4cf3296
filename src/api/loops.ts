// Finds the sinks whose results can come back to them through a broker.
import { reachable } from '../platform/collections.js';
import { mainSourceOf, type SinkStep, type SourceStep, type Topology } from './graph.js';

/** How the topology is run. */
export interface Wiring {
  /** The cluster's. */
  brokerUrls?: readonly string[];
  topicOverride?: string;
  /** Every step then uses the cluster's broker. */
  simulated?: boolean;
}

/** Stands for the part of a topic that depends on the data. */
const ANY = '…';
/** The fields that hold the input's topic, unless the topology says otherwise. */
const ECHOES = ['topic', 'sensor', 'key'];

export function loopWarnings(topology: Topology, wiring: Wiring = {}): string[] {
  const { steps } = topology;
  const sources = steps.filter((step) => step.kind === 'source');
  const returns = steps
    .filter((step) => step.kind === 'sink')
    .flatMap((sink) =>
      sources.flatMap((source) => {
        const topic = sharedTopic(topology, sink, source, wiring);
        return topic === undefined ? [] : [{ from: sink.name, to: source.name, topic }];
      }),
    );
  const edges = [
    ...returns,
    ...steps.flatMap(({ name, inputs }) => inputs.map(({ from }) => ({ from, to: name }))),
  ];
  const stepsAfter = (step: string): string[] =>
    edges.filter(({ from }) => from === step).map(({ to }) => to);

  return returns
    .filter(({ from, to }) => reachable(to, stepsAfter).has(from))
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
  wiring: Wiring,
): string | undefined {
  const { publication } = sink.sink;
  const { subscription } = source.source;
  if (!publication || !subscription || !isSameBroker(publication.broker, subscription.broker, wiring))
    return undefined;

  const topicFor = (input: string): string[] => {
    try {
      return [publication.topic({ topology: topology.name, step: sink.name }, standIn(input))];
    } catch {
      // The function needs a real result.
      return [];
    }
  };
  const override = source === mainSourceOf(topology) ? wiring.topicOverride : undefined;
  return (override ? [override] : subscription.filters)
    .map((filter) => filter.replace(/^\$share\/[^/]+\//, '').replace(/[+#]/g, ANY))
    .flatMap((input) => [ANY, input].flatMap(topicFor))
    .find((topic) => subscription.takes(topic, override));
}

/** A result that has every field, for a function that chooses a topic. */
function standIn(input: string): unknown {
  const anything: unknown = new Proxy(() => {}, {
    apply: () => anything,
    get(_, field) {
      if (typeof field === 'symbol') return field === Symbol.toPrimitive ? () => ANY : undefined;
      return ECHOES.includes(field) ? input : anything;
    },
  });
  return anything;
}

function isSameBroker(
  a: string | undefined,
  b: string | undefined,
  { brokerUrls = [], simulated }: Wiring,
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
