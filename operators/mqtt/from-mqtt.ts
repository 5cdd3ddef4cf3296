import { declarePart, mqtt, z, type OptionsOf, type Source, type SourceContext } from 'freshet';
import type { Message } from '../reading.js';
import { Intake } from './intake.js';
import { brokerOption, clientIdFor, ownBroker, urlOf } from './own-broker.js';
import { Selection, toMessage } from './selection.js';
import { readSessionNote, writeSessionNote } from './session-note.js';
import { TopicPattern } from './topic-pattern.js';

export const DEFAULT_MAX_BYTES = 16 * 2 ** 20;

const filterList = z.union([z.string().transform((filter) => [filter]), z.array(z.string())]);

export const declaration = declarePart({
  name: 'fromMqtt',
  summary: 'Reads MQTT topics with a persistent session, and acknowledges each message once it is logged.',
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
        'Take the retained messages that a filter brings when it is first used. Later replays never count',
      ),
    maxBytes: z
      .int()
      .min(1)
      .max(2 ** 28)
      .default(DEFAULT_MAX_BYTES)
      .describe('A larger payload goes to `rejected`'),
    broker: brokerOption,
  }),
});

type Options = z.output<typeof declaration.options>;

export function fromMqtt(
  filters: string | string[],
  options?: Omit<OptionsOf<typeof declaration>, 'filters'>,
): Source<Message> {
  return declaration.source<Message>({ ...options, filters }, (checked) => {
    const selection = new Selection(checked.filters, checked.exclude);
    const topics = selection.patterns.map(({ filter }) => filter);
    return {
      topics: checked.broker ? undefined : topics,
      subscription: {
        broker: urlOf(checked.broker),
        filters: topics,
        takes: (topic, override) =>
          !!(override ? new Selection([override], checked.exclude) : selection).patternFor(topic),
      },
      fromMessage({ topic, payload }) {
        const pattern = selection.patternFor(topic);
        return pattern && toMessage(pattern, topic, payload);
      },
      open(context) {
        try {
          subscribe(context, checked);
        } catch (error) {
          context.fail((error as Error).message);
          throw error;
        }
      },
    };
  });
}

function subscribe(context: SourceContext<Message>, options: Options): void {
  if (context.signal.aborted) return;
  context.setConnected(false);
  const { topicOverride, topicPrefix } = context;
  const selection = new Selection(topicOverride ? [topicOverride] : options.filters, options.exclude);
  const filters = [...new Set(selection.patterns.map((pattern) => pattern.filterUnder(topicPrefix)))];
  const own = ownBroker(options.broker, context);
  const broker = own ?? context.broker;
  const clientId = mqtt.clientIdOn(broker, clientIdFor(context.topology, context.step, context.logId));

  const note = readSessionNote(context);
  const continued = note?.clientId === clientId;
  // After --fresh, the broker would otherwise queue for the old session for ever.
  if (note && !continued) void mqtt.visitBroker(broker, note.clientId);
  /** Filters whose retained messages this log has had its chance to take. */
  const usedBefore = continued ? note.used : context.recent().length > 0 ? filters : [];
  const used = [...new Set([...usedBefore, ...filters])];
  let spent = usedBefore.map((filter) => new TopicPattern(filter));
  let everSubscribed = false;

  const intake = new Intake(context, {
    selection,
    maxBytes: options.maxBytes,
    takesRetained: (topic) => options.retained && !spent.some((pattern) => pattern.matches(topic)),
  });
  const subscriber = new mqtt.Subscriber(broker, {
    clientId,
    filters,
    staleFilters: continued ? note.filters.filter((filter) => !filters.includes(filter)) : [],
    persistent: true,
    // The node itself tells of outages of the cluster's broker.
    log: (_level, message) => own && context.warn(message),
    onFatal: (message) => context.fail(message),
    onSession(session) {
      if (everSubscribed) spent = used.map((filter) => new TopicPattern(filter));
      return intake.begin(session);
    },
    onSubscribed(subscribed) {
      if (context.signal.aborted) return;
      if (subscribed && !everSubscribed) writeSessionNote(context, { clientId, filters, used });
      everSubscribed ||= subscribed;
      context.setConnected(subscribed);
    },
  });
  context.signal.addEventListener('abort', () => void subscriber.close());
}
