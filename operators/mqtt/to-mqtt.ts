import { randomUUID } from 'node:crypto';
import { declarePart, mqtt, Rejection, z } from 'freshet';
import { DEFAULT_PART_BYTES, resultJson, splitPayload } from 'freshet/formats';
import type { Delivery, OptionsOf, OutgoingMessage, Sink, SinkContext } from 'freshet';
import { orRejected } from '../sinks/mapping.js';
import {
  brokerOption,
  chosenClientId,
  clientIdFor,
  clientIdOption,
  ownBroker,
  urlOf,
} from './broker-options.js';

export const declaration = declarePart({
  name: 'toMqtt',
  summary: 'Publishes results at QoS 1: text and bytes as they are, and anything else as JSON.',
  options: z
    .strictObject({
      topic: z
        .union([z.string(), z.custom<(value: unknown) => string>((given) => typeof given === 'function')])
        .optional()
        .describe(
          'A topic, or a function from a result to its topic. Default `freshet/<topology>/out/<step>`',
        ),
      retain: z.boolean().default(false).describe('Have the broker keep the last message of each topic'),
      batch: z.boolean().default(false).describe('Publish one JSON array of the results that are ready'),
      id: z.boolean().default(true).describe("Add the result's `id` to an object that has none"),
      split: z
        .union([z.boolean(), z.int().min(1_024)])
        .default(false)
        .describe('Send a payload over this many bytes in parts. `true` means 1,900,000'),
      catchUpRate: z
        .number()
        .min(1)
        .or(z.literal(Infinity))
        .default(5_000)
        .describe('Results a second at which a backlog is published, unless it came faster. Not for `batch`'),
      broker: brokerOption,
      clientId: clientIdOption,
    })
    .refine(
      ({ retain, split }) => !(retain && split),
      'a broker would retain only the last part of a split payload',
    ),
});

type Options = z.output<typeof declaration.options>;

export function toMqtt<T>(
  options?: Omit<OptionsOf<typeof declaration>, 'topic'> & { topic?: string | ((value: T) => string) },
): Sink<T> {
  return declaration.sink<T>(options, (checked) => {
    const problem = typeof checked.topic === 'string' && mqtt.topicProblem(checked.topic);
    if (problem) throw new Error(problem);
    return {
      // The publisher keeps order and resends by itself, so a result need not wait for the previous result.
      concurrency: 64,
      timeoutMs: Infinity,
      // A broker acknowledges a burst, and then drops what its subscribers cannot take.
      catchUpRate: checked.batch ? Infinity : checked.catchUpRate,
      publication: {
        broker: urlOf(checked.broker),
        topic: (where, result) => topicChooser(checked, { ...where, topicPrefix: '' })(result),
      },
      standIn: () =>
        toMqtt({ ...checked, topic: undefined, retain: false, broker: undefined, clientId: undefined }),
      open(context) {
        const own = ownPublisher(checked, context);
        const publisher = own ?? context.publisher;
        const messagesOf = encoder(checked, context);
        return {
          write: async (batch, signal) => publisher.publish(messagesOf(batch), signal),
          close: () => own?.close(),
        };
      },
    };
  });
}

/** A sink with a broker or a client id of its own cannot share the node's connection. */
function ownPublisher(options: Options, context: SinkContext): mqtt.Publisher | undefined {
  const [broker, clientId] = [ownBroker(options.broker, context), chosenClientId(options, context)];
  if (!broker && !clientId) return undefined;
  const publisher = new mqtt.Publisher(broker ?? context.broker, {
    clientId: clientId ?? clientIdFor(randomUUID()),
    log: (_level, message) => context.warn(message),
    onFatal: (message) => context.warn(message),
  });
  context.signal.addEventListener('abort', () => void publisher.close());
  publisher.start();
  return publisher;
}

function encoder(options: Options, context: SinkContext) {
  const { retain, split } = options;
  const topicOf = topicChooser(options, context);
  const jsonOf = ({ value, id }: Delivery<unknown>): string => resultJson(value, options.id ? id : undefined);

  function single(delivery: Delivery<unknown>): OutgoingMessage {
    const { value } = delivery;
    const payload = typeof value === 'string' || value instanceof Uint8Array ? value : jsonOf(delivery);
    return { topic: topicOf(value), payload, retain };
  }

  function arrays(batch: readonly Delivery<unknown>[]): OutgoingMessage[] {
    const byTopic = new Map<string, string[]>();
    for (const delivery of batch) {
      const topic = topicOf(delivery.value);
      if (!byTopic.has(topic)) byTopic.set(topic, []);
      byTopic.get(topic)!.push(jsonOf(delivery));
    }
    return [...byTopic].map(([topic, items]) => ({ topic, payload: `[${items.join(',')}]`, retain }));
  }

  function parts({ topic, payload }: OutgoingMessage): OutgoingMessage[] {
    const bytes = typeof payload === 'string' ? Buffer.from(payload) : payload;
    const partBytes = typeof split === 'number' ? split : DEFAULT_PART_BYTES;
    return splitPayload(bytes, partBytes).map((part) => ({ topic, payload: part }));
  }

  return (batch: readonly Delivery<unknown>[]): OutgoingMessage[] => {
    const messages = options.batch ? arrays(batch) : batch.map(single);
    return split ? messages.flatMap(parts) : messages;
  };
}

function topicChooser(
  { topic }: Options,
  context: Pick<SinkContext, 'topicPrefix' | 'topology' | 'step'>,
): (value: unknown) => string {
  const { topicPrefix, topology, step } = context;
  if (typeof topic !== 'function') {
    const fixed = topicPrefix + (topic ?? `freshet/${topology}/out/${step}`);
    return () => fixed;
  }
  return (value) => {
    const chosen = orRejected('the topic function failed', () => topic(value));
    const problem = mqtt.topicProblem(chosen);
    if (problem) throw new Rejection(problem);
    return topicPrefix + chosen;
  };
}
