import {
  declarePart,
  emitEach,
  type OperatorContext,
  type OperatorSpec,
  type OptionsOf,
  Rejection,
  z,
} from 'freshet';
import { checkCount } from 'freshet/formats';
import { brokerOption, ownBroker } from '../mqtt/broker-options.js';
import type { Message, Reading } from '../reading.js';
import { type AliasTable, emptyTable, identifier, type Identify, UnexplainedAlias } from './aliases.js';
import { BD_SEQ, EdgeNode, newNode, type NodeState } from './edge-node.js';
import { loadPayloadCodec, type Metric, type Payload, type PayloadCodec, REBIRTH_METRIC } from './payload.js';
import { RebirthRequester } from './rebirth.js';
import { digestOf } from './sequence.js';
import { readTopic, type SparkplugTopic } from './topic.js';
import { type Scalar, valueOf } from './values.js';

const GOOD_QUALITY = 192;

export const declaration = declarePart({
  name: 'sparkplugParse',
  summary:
    "Turns Sparkplug B messages into readings, and follows each edge node's births, aliases and deaths.",
  options: z.strictObject({
    rebirth: z
      .boolean()
      .default(false)
      .describe('Ask a node for its births after a gap, or when they are unknown'),
    rebirthEveryMs: z
      .int()
      .min(1_000)
      .default(30_000)
      .describe('The least time between two requests to one node'),
    stableAliases: z
      .boolean()
      .default(false)
      .describe('Your nodes never give an alias another meaning, so any birth explains it, even after a gap'),
    broker: brokerOption,
  }),
});

export interface SparkplugReading extends Reading<Scalar> {
  /** The node stored this value and sent it later, so it is not the metric's current one. */
  historical?: true;
  /** The metric's `Quality`, unless that is good. 0 is bad, and 500 stale. */
  quality?: number;
}

type Options = z.output<typeof declaration.options>;

export function sparkplugParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (checked): OperatorSpec<Message, SparkplugReading> => {
    let codec: PayloadCodec;
    return {
      state: {},
      implementations: {
        protobuf: {
          load: async () => (codec = await loadPayloadCodec()),
          build: (context) => follow(context, codec, checked),
        },
      },
    };
  });
}

function follow(context: OperatorContext, codec: PayloadCodec, options: Options) {
  const nodes = context.state.map<NodeState>('nodes');
  const tables = context.state.map<AliasTable>('aliases');
  const broker = () => ownBroker(options.broker, context) ?? context.broker;
  const requester = options.rebirth
    ? new RebirthRequester(context, codec, options.rebirthEveryMs, broker)
    : undefined;

  return emitEach<Message, SparkplugReading>((message, emit) => {
    const topic = readTopic(message.topic);
    if (!topic) return context.drop('host state');
    if (topic.kind === 'CMD') {
      const node = topic.device === undefined ? nodes.get(topic.nodeId) : undefined;
      if (node && asksForRebirth(codec, message)) node.askedAt = context.now;
      return context.drop('command');
    }
    if (message.payload.length === 0 && topic.kind !== 'DEATH') return context.drop('no readings');

    const { arrival } = context;
    const { nodeId } = topic;
    const node = nodes.get(nodeId) ?? newNode(arrival);
    nodes.set(nodeId, node);
    const isNew = arrival > node.heardAt;
    if (isNew) node.heardAt = arrival;
    const report = (sensor: string, name: string, value: Scalar): void =>
      emit({ sensor, name, value, time: arrival, fields: fieldsOf(sensor, message) });
    const session = new EdgeNode(node, tables, topic, arrival, {
      onOnline: (sensor, online) => report(sensor, '$online', online),
      onGap(missed) {
        context.warn(`messages of the edge node ${nodeId} are missing`);
        report(nodeId, '$missed', missed);
      },
    });

    let payload: Payload | undefined;
    try {
      payload = codec.decode(message.payload);
      const verdict = isNew && session.apply(payload, digestOf(message.topic, message.payload));
      if (verdict === 'superseded' && topic.kind !== 'DEATH') {
        // As a held value it cannot be replayed, which would read it by the aliases of that birth.
        return context.reject('it was sent before the last birth, and arrived after it', { held: message });
      }
      if (verdict) return context.drop(verdict);
      if (topic.kind === 'DEATH') return;
      // A birth describes itself, even if it is replayed after a newer one.
      const table = (topic.kind === 'DATA' && tables.get(topic.sensor)) || emptyTable();
      if (isNew && topic.kind === 'DATA' && arrival >= table.until) node.needsBirth = true;
      const identify = identifier(table, arrival, options.stableAliases);
      for (const reading of readingsOf(message, topic, payload, identify, arrival)) emit(reading);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      if (isNew && topic.kind === 'BIRTH' && !payload) session.onBadBirth();
      if (isNew && error instanceof UnexplainedAlias) session.onUnexplainedAlias();
      context.reject(error.message);
    } finally {
      if (isNew && topic.kind !== 'DEATH') requester?.consider(node, topic, payload?.timestamp);
    }
  });
}

function asksForRebirth(codec: PayloadCodec, { payload }: Message): boolean {
  try {
    return codec
      .decode(payload)
      .metrics.some(({ name, wire }) => name === REBIRTH_METRIC && wire?.value === true);
  } catch (error) {
    if (error instanceof Rejection) return false;
    throw error;
  }
}

function fieldsOf(sensor: string, { fields }: Message): Record<string, string> {
  const [group, edgeNode, device] = sensor.split('/') as [string, string, string?];
  return { ...fields, group, edgeNode, ...(device !== undefined && { device }) };
}

/** All are made before any is emitted, so that a replayed dead letter repeats none. */
function readingsOf(
  message: Message,
  topic: SparkplugTopic,
  payload: Payload,
  identify: Identify,
  arrival: number,
): SparkplugReading[] {
  const { sensor } = topic;
  const fields = fieldsOf(sensor, message);
  const readings: SparkplugReading[] = [];

  function visit(metric: Metric, folder: string, outer: Metric): void {
    if (metric.isDefinition) return;
    const { name, type, unit } = identify(metric, folder);
    if (topic.device === undefined && (name === BD_SEQ || name === REBIRTH_METRIC)) return;
    const {
      wire,
      timestamp = outer.timestamp,
      historical = outer.historical,
      quality = outer.quality,
    } = metric;
    if (wire?.kind === 'members') {
      for (const member of wire.value) visit(member, `${name}/`, { timestamp, historical, quality });
      return;
    }
    const add = (name: string, value: Scalar): void => {
      const reading: SparkplugReading = {
        sensor,
        name,
        value,
        time: timestamp || payload.timestamp || arrival,
        fields,
      };
      if (unit) reading.unit = unit;
      if (historical) reading.historical = true;
      if (quality !== undefined && quality !== GOOD_QUALITY) reading.quality = quality;
      checkCount(readings.push(reading));
    };
    const value = metric.isNull || !wire ? null : valueOf(name, type, wire);
    if (Array.isArray(value)) value.forEach((element, index) => add(`${name}/${index}`, element));
    else add(name, value);
  }

  for (const metric of payload.metrics) visit(metric, '', {});
  return readings;
}
