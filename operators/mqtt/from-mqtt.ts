import { declarePart, z, Rejection, type OptionsOf, type Source, type SourceContext } from 'freshet';
import { isPart, TopicSelector } from 'freshet/formats';
import type { Message } from '../reading.js';
import { checkSize } from './receiver.js';
import { disjointCover } from './disjoint-cover.js';
import { brokerOption, chosenClientId, clientIdOption, ownBroker, urlOf } from './broker-options.js';
import { toMessage } from './to-message.js';
import { SourceSession } from './source-session.js';

export const DEFAULT_MAX_BYTES = 16 * 2 ** 20;

const filterList = z.union([z.string().transform((filter) => [filter]), z.array(z.string())]);

export const declaration = declarePart({
  name: 'fromMqtt',
  summary: 'Reads MQTT topics with a persistent session, and acknowledges each message once it is on disk.',
  options: z.strictObject({
    filters: filterList
      .refine((filters) => filters.length > 0, 'give at least one filter')
      .describe(
        'The first argument: one filter or several. A level such as `:device` matches as `+`, into `fields`',
      ),
    exclude: filterList.default([]).describe('Filters of topics to leave out'),
    retained: z
      .boolean()
      .default(true)
      .describe(
        'Take the retained messages that a filter brings when it is first used. Retained messages that are resent later are ignored',
      ),
    persistent: z
      .boolean()
      .default(true)
      .describe(
        'With false, the broker keeps no session, so what is published while the source is away is lost',
      ),
    maxBytes: z
      .int()
      .min(1)
      .max(2 ** 28)
      .default(DEFAULT_MAX_BYTES)
      .describe('A larger payload becomes a dead letter'),
    clientId: clientIdOption,
    broker: brokerOption,
  }),
});

type Options = z.output<typeof declaration.options>;

export function fromMqtt(
  filters: string | string[],
  options?: Omit<OptionsOf<typeof declaration>, 'filters'>,
): Source<Message> {
  return declaration.source<Message>({ ...options, filters }, (checked) => {
    const selector = new TopicSelector(checked.filters, checked.exclude);
    const topics = selector.patterns.map(({ filter }) => filter);
    // This throws for filters that overlap and cannot be merged.
    disjointCover(topics);
    return {
      topics: checked.broker ? undefined : topics,
      subscription: {
        broker: urlOf(checked.broker),
        filters: topics,
        exclude: checked.exclude,
      },
      fromMessage({ topic, payload }) {
        const pattern = selector.patternFor(topic);
        return pattern && toMessage(pattern, topic, payload);
      },
      readmit(value) {
        const { payload } = value as Message;
        if (isPart(payload)) throw new Rejection('its parts were never joined');
        checkSize(payload, checked.maxBytes);
      },
      async open(context) {
        try {
          await subscribe(context, checked);
        } catch (error) {
          context.fail((error as Error).message);
          throw error;
        }
      },
    };
  });
}

async function subscribe(context: SourceContext<Message>, options: Options): Promise<void> {
  if (context.signal.aborted) return;
  context.setConnected(false);
  const { topicOverride } = context;
  await new SourceSession(context, {
    ...options,
    selector: new TopicSelector(topicOverride ? [topicOverride] : options.filters, options.exclude),
    ownBroker: ownBroker(options.broker, context),
    clientId: chosenClientId(options, context),
  }).open();
}
