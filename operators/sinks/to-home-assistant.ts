import { declarePart, type Delivery, mqtt, type OptionsOf, type Sink, z } from 'freshet';
import { brokerOption, chosenClientId, clientIdOption, ownBroker, urlOf } from '../mqtt/broker-options.js';
import { type EntitySettings, HomeAssistantTopics, type Shown, updateOf } from './home-assistant-entity.js';
import { HomeAssistantSession } from './home-assistant-session.js';
import { type Mapping, mapping, orRejected } from './mapping.js';

export const declaration = declarePart({
  name: 'toHomeAssistant',
  summary: 'Shows readings and alerts in Home Assistant, through MQTT discovery.',
  options: z.strictObject({
    entity: mapping
      .optional()
      .describe("A function from a result to more settings of its entity, by Home Assistant's names"),
    discoveryPrefix: z
      .string()
      .refine((prefix) => !mqtt.topicProblem(prefix), {
        error: ({ input }) => mqtt.topicProblem(String(input)),
      })
      .default('homeassistant')
      .describe("As set in Home Assistant's MQTT integration"),
    broker: brokerOption,
    clientId: clientIdOption,
  }),
});

export function toHomeAssistant<T extends Shown = Shown>(
  options?: Omit<OptionsOf<typeof declaration>, 'entity'> & {
    entity?: Mapping<T, EntitySettings | undefined>;
  },
): Sink<T> {
  return declaration.sink<T>(options, (checked) => ({
    // The publisher keeps trying through an outage.
    timeoutMs: Infinity,
    catchUpRate: 1_000,
    publication: {
      broker: urlOf(checked.broker),
      topic: () => `${checked.discoveryPrefix}/sensor/…/…/config`,
    },
    open(context) {
      if (context.replaying) {
        context.warn('Home Assistant shows current values, so a replay sends it nothing');
        return { write: () => Promise.resolve() };
      }
      const topics = new HomeAssistantTopics(checked.discoveryPrefix, context);
      const broker = ownBroker(checked.broker, context) ?? context.broker;
      const session = new HomeAssistantSession(broker, chosenClientId(checked, context), topics, context);

      function updatesOf(delivery: Delivery<T>) {
        const { value, now } = delivery;
        if ((value as { historical?: boolean } | undefined)?.historical) return [];
        const settings = orRejected('the entity function failed', () => options?.entity?.(value, delivery));
        return [{ ...updateOf(value, settings, topics, context), receivedAt: now }];
      }

      return {
        write: async (batch, signal) => session.show(batch.flatMap(updatesOf), signal),
        close: () => session.close(),
      };
    },
  }));
}
