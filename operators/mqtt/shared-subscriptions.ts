import { randomUUID } from 'node:crypto';
import { mqtt, type BrokerSettings } from 'freshet';
import { clientIdFor } from './own-broker.js';

/** How long the shared copy may follow the plain one, and how long the whole test may take. */
const WAIT_MS = { straggler: 1_000, all: 5_000 };

/**
 * Under MQTT 3.1.1, a broker without shared subscriptions grants one and sends nothing. So this sends itself a
 * message through one, and another through a plain subscription, which shows that no ACL is in the way.
 */
export function lacksSharedSubscriptions(broker: BrokerSettings): Promise<boolean> {
  const id = clientIdFor(randomUUID());
  const [shared, plain] = [`freshet/_/${id}/shared`, `freshet/_/${id}/plain`];
  return new Promise((resolve) => {
    const conclude = (lacks: boolean): void => {
      clearTimeout(timer);
      void Promise.all([subscriber.close(), publisher.close()]).then(() => resolve(lacks));
    };
    let timer = setTimeout(conclude, WAIT_MS.all, false);
    const options = { log() {}, onFatal: () => conclude(false) };
    const publisher = new mqtt.Publisher(broker, {
      ...options,
      clientId: mqtt.clientIdOn(broker, clientIdFor(id)),
    });
    const subscriber: mqtt.Subscriber = new mqtt.Subscriber(broker, {
      ...options,
      clientId: mqtt.clientIdOn(broker, id),
      filters: [`$share/${id}/${shared}`, plain],
      onSubscribed(subscribed) {
        const messages = [shared, plain].map((topic) => ({ topic, payload: '' }));
        if (subscribed) publisher.publish(messages).catch(() => {});
      },
      onSession: () => (message) => {
        if (message.topic === shared) return conclude(false);
        clearTimeout(timer);
        timer = setTimeout(conclude, WAIT_MS.straggler, true);
      },
    });
  });
}
